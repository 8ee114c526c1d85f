"""Tests a deployment's endpoints. A probe is a signed webhook that has only an id."""

import hmac
import json
from http import HTTPStatus
from urllib.parse import urlsplit

import requests

from shared.agents.tenants import Tenant
from shared.base.retries import RetryPolicy
from shared.base.secrets import ConfigError, Secret
from shared.forges.registry import get_definition
from shared.state.decisions import ProbeReceipt

_REQUEST_TIMEOUT_SECONDS = 30.0
"""Long enough for a cold start."""
_REDEPLOY_REMEDY = "Restart `forgewake serve`, or run `terraform apply`, with this configuration."


class ProbeError(Exception):
    def __init__(self, detail: str, remedy: str) -> None:
        super().__init__(f"{detail} {remedy}")
        self.detail = detail
        self.remedy = remedy


def parse_base_url(url: str) -> str:
    """Normalize a deployment's base URL, or extract it from one of its webhook URLs."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and not parts.username
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ConfigError("The URL must start with https:// or http://, and have no credentials.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.partition('/webhooks/')[0]}".rstrip("/")


def build_webhook_path(tenant_name: str, forge_name: str) -> str:
    return f"/webhooks/{tenant_name}/{forge_name}"


def send_probe(tenant: Tenant, forge_name: str, base_url: str, secret: Secret) -> str:
    """Return the accepted probe's id, which is also its `delivery` in the logs."""
    probe_id = f"probe-{tenant.clock.generate_id()}"
    body = json.dumps({"forgewake_probe": probe_id}).encode()
    signature = hmac.digest(secret.read().encode(errors="surrogateescape"), body, "sha256").hex()
    header_names = get_definition(forge_name).webhook_headers
    headers = {
        header_names.delivery_id: probe_id,
        header_names.signature: header_names.signature_prefix + signature,
    }
    url = base_url + build_webhook_path(tenant.name, forge_name)
    response = _post_json(url, body, headers)
    if response.status_code != HTTPStatus.OK:
        remedy = _get_ingest_remedy(response, secret)
        raise ProbeError(f"{url} returned {response.status_code}.", remedy)
    return probe_id


def wait_for_receipt(tenant: Tenant, probe_id: str, timeout_seconds: float) -> None:
    policy = RetryPolicy(initial_seconds=0.05, max_seconds=0.25, timeout_seconds=timeout_seconds)
    if policy.poll(tenant.clock, lambda: tenant.open_store().get(ProbeReceipt, probe_id)) is None:
        raise ProbeError(
            f"Ingest accepted {probe_id}, but notify did not record it in {timeout_seconds:g} s.",
            "Read notify's log for that delivery and run `forgewake replay`. Check that this "
            "command uses the deployment's project and database, or its --data directory.",
        )


def verify_agent_endpoint(base_url: str) -> None:
    """A call with no token must be rejected by Forgewake itself, and not by a proxy."""
    url = f"{base_url}/v1/get_my_work"
    response = _post_json(url, b"{}", {})
    if not (response.status_code == HTTPStatus.UNAUTHORIZED and _is_forgewake_error(response)):
        raise ProbeError(f"{url} returned {response.status_code}.", _get_proxy_remedy(response))


def _post_json(url: str, body: bytes, headers: dict[str, str]) -> requests.Response:
    headers = headers | {"Content-Type": "application/json"}
    try:
        return requests.post(
            url, body, headers=headers, timeout=_REQUEST_TIMEOUT_SECONDS, allow_redirects=False
        )
    except requests.RequestException as error:
        raise ProbeError(
            f"{url} did not respond ({type(error).__name__}).",
            "Check the URL, and that `forgewake serve` runs or `terraform apply` has finished.",
        ) from None


def _is_forgewake_error(response: requests.Response) -> bool:
    """False for the error page of a proxy, such as Google's front end."""
    return response.content.startswith(b'{"error":{"code"')


def _get_proxy_remedy(response: requests.Response) -> str:
    if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return (
            "The request did not reach Forgewake. On Google Cloud the function is not public: "
            "see grant_public_access in docs/deploy.md."
        )
    if response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return "The function did not start or did not respond. Read its log."
    return "This is not the function's URL. Compare it with Terraform's outputs."


def _get_ingest_remedy(response: requests.Response, secret: Secret) -> str:
    if not _is_forgewake_error(response):
        return _get_proxy_remedy(response)
    if response.status_code == HTTPStatus.UNAUTHORIZED:
        return f"The deployment does not have the secret {secret.root}. {_REDEPLOY_REMEDY}"
    if response.status_code == HTTPStatus.NOT_FOUND:
        return f"The deployment has no such tenant, or this is not ingest's URL. {_REDEPLOY_REMEDY}"
    return "Ingest cannot read a secret or publish. Its log has the cause."
