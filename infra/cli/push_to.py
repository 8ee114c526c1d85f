"""`forgewake agent push-to`"""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from infra.cli.common import (
    JsonOption,
    TenantOption,
    get_tenant,
    open_runtime,
    print_json,
)
from infra.errors import CliError
lazy from functions.deliver.destinations import parse_destination
lazy from shared.agents.identity import Agent, get_agent_id
lazy from shared.agents.push_targets import (
    PushTarget,
    WebhookDestination,
    publish_wakes,
    set_push_target,
)
lazy from shared.backends.bus import BusUnavailable
lazy from shared.base.times import format_timestamp
lazy from shared.model.names import parse_agent_handle


def push_to(
    handle_text: Annotated[str, typer.Argument(metavar="OWNER/NAME")],
    target: Annotated[
        str | None,
        typer.Argument(
            help="An https:// URL, projects/PROJECT/topics/TOPIC, or an SQS queue's URL or ARN; "
            "- reads it from standard input. Omit it to show the current target."
        ),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Stop pushing.")] = False,
    allow_private: Annotated[
        bool, typer.Option("--allow-private", help="Allow a private address, and http://.")
    ] = False,
    allow_redirects: Annotated[
        bool, typer.Option("--allow-redirects", help="Follow the endpoint's redirects.")
    ] = False,
    role_arn: Annotated[
        str | None, typer.Option(help="The AWS role that may send to the queue.")
    ] = None,
    tenant_name: TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Push an agent's notifications to an endpoint, topic or queue. Prints a new secret once."""
    if target is not None and remove:
        raise CliError("Pass either a target or --remove, not both.")
    if target is None and (allow_private or allow_redirects or role_arn):
        raise CliError("Give the target too. Its options cannot be changed separately.")
    runtime = open_runtime()
    tenant = get_tenant(runtime, tenant_name)
    store, destination = tenant.open_store(), None
    try:
        handle = parse_agent_handle(handle_text)
        if store.get(Agent, get_agent_id(handle)) is None:
            raise CliError(f"There is no agent {handle}. Add it with `forgewake agent add`.")
        if target is not None:
            destination = parse_destination(
                sys.stdin.readline() if target == "-" else target,
                runtime.config,
                role_arn=role_arn,
                allow_private=allow_private,
                allow_redirects=allow_redirects,
            )
    except ValueError as error:
        raise CliError(str(error)) from None
    if destination or remove:
        store.run_transaction(lambda transaction: set_push_target(transaction, handle, destination))
    secret = destination.secret if isinstance(destination, WebhookDestination) else None
    push_target = store.get(PushTarget, get_agent_id(handle))
    if as_json:
        print_json({"agent": handle, "target": _to_json(push_target), "secret": secret})
    elif secret:
        print(secret)
        print(
            f"{_format_target(handle, push_target)} The signing secret is shown only now.",
            file=sys.stderr,
        )
    else:
        print(_format_target(handle, push_target))
    if destination:
        # Pushes the current inbox. If the bus is unavailable, the next sweep publishes the wake.
        with suppress(BusUnavailable):
            publish_wakes(tenant, store, {handle}, "push-to")


def _to_json(target: PushTarget | None) -> dict[str, object] | None:
    if target is None:
        return None
    return target.destination.model_dump(exclude={"secret", "url", "path"}) | {
        "to": str(target.destination),
        "pushed_at": format_timestamp(target.pushed_at) if target.pushed_at else None,
        "failures": target.failures,
        "problem": target.problem,
    }


def _format_target(handle: str, target: PushTarget | None) -> str:
    if target is None:
        return f"{handle} has no push target. Its inbox keeps notifications until it calls ack."
    sentences = [f"Notifications for {handle} are pushed to {target.destination}."]
    if target.pushed_at:
        sentences.append(f"The last push succeeded at {format_timestamp(target.pushed_at)}.")
    if target.problem:
        sentences.append(f"Pushes are failing. {target.problem}")
    return " ".join(sentences)
