"""Parses a push target. A `ValueError` never quotes the input, which may contain a secret."""

import base64
import re
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

import requests
from requests_hardened.ip_filter import InvalidIPAddress, filter_host  # type: ignore[import-untyped]

from functions.deliver.webhook import PRIVATE_ADDRESS_ERROR
from shared.agents.push_targets import (
    Destination,
    PubSubDestination,
    SqsDestination,
    WebhookDestination,
)
from shared.config import Config

_INVALID_TARGET_ERROR = (
    "Give an https:// URL, projects/PROJECT/topics/TOPIC, or an SQS queue's URL or ARN."
)
_TOPIC_PATH = re.compile(
    r"(?://pubsub\.googleapis\.com/)?(projects/[a-z0-9.:-]+/topics/[A-Za-z][\w.~+%-]{2,254})",
    re.ASCII,
)
_QUEUE_NAME = r"(?P<name>[A-Za-z0-9_-]{1,80}(?:\.fifo)?)"
_QUEUE_URL = re.compile(
    rf"https://sqs\.(?P<region>[a-z0-9-]+)\.amazonaws\.com/(?P<account>\d{{12}})/{_QUEUE_NAME}/?"
)
_QUEUE_ARN = re.compile(
    rf"arn:aws(?:-us-gov)?:sqs:(?P<region>[a-z0-9-]+):(?P<account>\d{{12}}):{_QUEUE_NAME}"
)
_SQS_HOST = re.compile(r"(?:sqs|(?:.*\.)?queue)\.(?:.*\.)?amazonaws\.com(?:\.cn)?")
_ROLE_ARN = re.compile(r"arn:aws(?:-us-gov)?:iam::\d{12}:role/[\w+=,.@/-]{1,576}", re.ASCII)


def parse_destination(
    text: str,
    config: Config,
    *,
    role_arn: str | None = None,
    allow_private: bool = False,
    allow_redirects: bool = False,
) -> Destination:
    text = text.strip()
    destination: Destination
    if queue := _QUEUE_URL.fullmatch(text) or _QUEUE_ARN.fullmatch(text):
        destination = _parse_queue(queue, role_arn and role_arn.strip(), config)
    elif role_arn:
        raise ValueError("--role-arn requires an SQS queue's URL or ARN.")
    elif topic := _TOPIC_PATH.fullmatch(text):
        destination = _parse_topic(topic[1], config)
    else:
        return _parse_webhook(text, allow_private, allow_redirects)
    if allow_private or allow_redirects:
        raise ValueError("--allow-private and --allow-redirects require an HTTPS endpoint.")
    return destination


def _parse_queue(queue: re.Match[str], role_arn: str | None, config: Config) -> SqsDestination:
    if role_arn and not _ROLE_ARN.fullmatch(role_arn):
        raise ValueError("--role-arn must have the form arn:aws:iam::123456789012:role/NAME.")
    if not role_arn and config.backend == "gcp":
        raise ValueError("Pass --role-arn: the deliver function has no AWS credentials.")
    url = f"https://sqs.{queue['region']}.amazonaws.com/{queue['account']}/{queue['name']}"
    return SqsDestination(kind="sqs", url=url, region=queue["region"], role_arn=role_arn or None)


def _parse_topic(path: str, config: Config) -> PubSubDestination:
    reserved_prefix = re.escape(f"projects/{config.project}/topics/{config.prefix}")
    if re.fullmatch(f"{reserved_prefix}-(events|wakes)(-dead)?", path):
        raise ValueError("That is one of Forgewake's own topics. Create another for the agent.")
    return PubSubDestination(kind="pubsub", path=path)


def _parse_webhook(url: str, allow_private: bool, allow_redirects: bool) -> WebhookDestination:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
        requests.Request("POST", url).prepare()
    except ValueError, requests.RequestException:
        raise ValueError(_INVALID_TARGET_ERROR) from None
    if parts.scheme not in ("http", "https") or not host or re.search(r"\s", url):
        raise ValueError(_INVALID_TARGET_ERROR)
    if "@" in parts.netloc:
        raise ValueError("Remove the credentials from the URL. The signature authenticates pushes.")
    if _SQS_HOST.fullmatch(host):
        raise ValueError("Give an SQS queue as https://sqs.REGION.amazonaws.com/ACCOUNT/NAME.")
    if not allow_private:
        if parts.scheme == "http":
            raise ValueError("Use https://, or --allow-private on a network that you trust.")
        _reject_private_address(host, port or 443)
    return WebhookDestination(
        kind="webhook",
        url=url,
        secret=f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}",
        allow_private=allow_private,
        allow_redirects=allow_redirects,
    )


def _reject_private_address(host: str, port: int) -> None:
    """Accept a `host` that does not resolve yet, because each push repeats this check."""
    try:
        with suppress(requests.ConnectionError):
            filter_host(host, port, allow_loopback=False)
    except InvalidIPAddress:
        raise ValueError(PRIVATE_ADDRESS_ERROR) from None
    except UnicodeError:
        raise ValueError(_INVALID_TARGET_ERROR) from None
