"""The `[tenants.NAME.gitea]` table."""

from pydantic import field_validator

from shared.base.models import ConfigSection
from shared.base.secrets import Secret
from shared.forges.definition import ApiUrl, ForgeConfig

API_PATH = "/api/v1"


class GiteaCredentials(ConfigSection):
    token: Secret


class GiteaConfig(ForgeConfig, GiteaCredentials):
    web_url: ApiUrl | None = None
    """Gitea's `ROOT_URL`, if it differs from `api_url` without `/api/v1`."""
    reviewer: GiteaCredentials | None = None
    """A second account, because an account cannot approve its own pull request."""

    @field_validator("api_url")
    @classmethod
    def _require_api_path(cls, url: str) -> str:
        if not url.endswith(API_PATH):
            raise ValueError(f"must end in {API_PATH}, such as https://git.example.com{API_PATH}")
        return url

    def get_web_url(self) -> str:
        return self.web_url or self.api_url.removesuffix(API_PATH)
