"""Scenario, on each forge: an agent is woken by every action except its own."""

from typing import Any

from infra.demo.environment import DemoEnvironment
from infra.demo.scenario import Json, Scenario


def run_on_github(environment: DemoEnvironment) -> None:
    person = environment.github.create_user("dana")
    issue = person.open_issue(environment.github.create_repo("acme/app"), "Login fails on Safari")
    scenario = Scenario(
        environment, f"GitHub: two agents, both named atlas, watch acme/app#{issue.number}"
    )
    repo_arguments = {"forge": "github", "repo": "acme/app"}
    _run_steps(
        scenario, ("dana/atlas", "omar/atlas"), repo_arguments, person, issue, ("closed", "open")
    )


def run_on_linear(environment: DemoEnvironment) -> None:
    person = environment.linear.create_user("dana")
    issue = person.open_issue(environment.linear.create_team("OPS"), "Rotate the signing key")
    scenario = Scenario(
        environment, f"Linear: two more, both named atlas, watch {issue.identifier}"
    )
    repo_arguments = {"forge": "linear", "repo": "OPS"}
    _run_steps(
        scenario, ("mina/atlas", "theo/atlas"), repo_arguments, person, issue, ("Done", "Todo")
    )


def _run_steps(
    scenario: Scenario[DemoEnvironment],
    handles: tuple[str, str],
    repo_arguments: Json,
    person: Any,
    issue: Any,
    states: tuple[str, str],
) -> None:
    agent_a, agent_b = map(scenario.add_agent, handles)
    closed_state, open_state = states
    issue_arguments = repo_arguments | {"issue_number": issue.number}
    webhooks = person.forge.webhooks
    scenario.environment.wait_until_idle()
    for agent in (agent_a, agent_b):
        agent.call("subscribe", kind="issue", number=issue.number, **repo_arguments)

    with webhooks.use_delivery_mode("early"):
        agent_a.call("transition_issue_state", state="closed", **issue_arguments)
    scenario.expect_wakes(
        f"{agent_a.handle} closes it, and the webhook arrives before the response.",
        {agent_b: [f"{closed_state} by {agent_a.handle}"]},
    )
    agent_b.call("transition_issue_state", state="open", **issue_arguments)
    scenario.expect_wakes(
        f"{agent_b.handle} reopens it.", {agent_a: [f"{open_state} by {agent_b.handle}"]}
    )
    person.close_issue(issue)
    scenario.expect_wakes(
        "A person closes it.",
        {agent_a: [f"{closed_state} by dana"], agent_b: [f"{closed_state} by dana"]},
    )

    agent_a.call("comment_on_issue", body="Fixed by the last deploy.", **issue_arguments)
    scenario.expect_wakes(
        f"{agent_a.handle} comments.", {agent_b: [f"comment by {agent_a.handle}"]}
    )
    person.post_comment(issue, issue.comments[-1].body)
    both_woken = {agent_a: ["comment by dana"], agent_b: ["comment by dana"]}
    scenario.expect_wakes("A person pastes that comment, including its stamp.", both_woken)

    with webhooks.use_delivery_mode("dropped"):
        person.post_comment(issue, "It is back.")
    scenario.environment.run_sweep()
    scenario.expect_wakes("A comment's webhook is lost, and a sweep runs.", both_woken)
    scenario.environment.run_sweep()
    scenario.expect_wakes("Another sweep runs.", {})
