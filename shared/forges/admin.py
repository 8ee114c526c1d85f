"""The interface for `forgewake doctor` and secret rotation. No deployed function imports it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from shared.base.errors import Unimplemented
from shared.forges.findings import Findings


@dataclass(frozen=True)
class ForgeAdmin[Config, Client](ABC):
    """Inspects one tenant's accounts and webhooks on a forge. Any method may raise `ApiError`."""

    credentials_remedy: ClassVar[str]
    """What the operator should check after an `ApiError`."""

    config: Config
    client: Client
    webhook_path: str
    """The path of this tenant's webhook endpoint, such as `/webhooks/acme/github`."""

    @abstractmethod
    def check_bot(self) -> Findings:
        """Check the bot's credentials, permissions and webhooks, without changing anything."""

    def check_reviewer(self) -> Findings:
        """Yields nothing if no reviewer is configured."""
        yield from ()

    def get_webhook_url(self) -> str | None:
        """The URL that the forge sends this tenant's webhooks to, if its API returns it."""
        return None

    def can_set_webhook_secret(self) -> bool:
        """If False, the operator has to change the secret in the forge's settings."""
        return False

    def set_webhook_secret(self, secret: str) -> None:
        """Required if `can_set_webhook_secret` can be True. Must be idempotent."""
        raise Unimplemented("This forge's API cannot set a webhook's secret.")

    def is_webhook_url(self, url: str) -> bool:
        return url.lower().rstrip("/").endswith(self.webhook_path)
