"""The `SecretStore` for Google Cloud. A secret's id is also its environment variable's name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError
from google.cloud.secretmanager_v1 import SecretManagerServiceClient
from google.cloud.secretmanager_v1.services.secret_manager_service.transports import (
    SecretManagerServiceGrpcTransport,
)

from infra.operate.secret_stores import generate_names
from shared.backends.google.channels import LazyClient, open_transport
from shared.base.secrets import ConfigError
from shared.config import Config

_TIMEOUT_SECONDS = 20.0


class SecretManager:
    def __init__(self, config: Config) -> None:
        emulator_host = os.environ.get("SECRET_MANAGER_EMULATOR_HOST")
        self._project = config.project
        self._prefix = config.prefix
        self._client = LazyClient(
            lambda: SecretManagerServiceClient(
                transport=open_transport(SecretManagerServiceGrpcTransport, emulator_host)
            )
        )

    def reserve(self, name: str, used_references: set[str]) -> str:
        return next(
            f"env:{secret_id}"
            for secret_id in generate_names(f"{self._prefix}_{name}".upper().replace("-", "_"))
            if f"env:{secret_id}" not in used_references and self._try_reserve(secret_id)
        )

    def write(self, reference: str, value: str) -> None:
        with self._translate_errors(required_role="admin"):
            self._client.get().add_secret_version(
                parent=self._get_path(reference),
                payload={"data": value.encode()},  # type: ignore[arg-type]
                timeout=_TIMEOUT_SECONDS,
            )

    def format_read_command(self, reference: str) -> str:
        options = f"--secret {reference.removeprefix('env:')} --project {self._project}"
        return f"gcloud secrets versions access latest {options}"

    def read(self, secret_id: str) -> str | None:
        """The latest version, or None if there is none or it is disabled."""
        with (
            self._translate_errors(required_role="secretAccessor"),
            suppress(exceptions.NotFound, exceptions.FailedPrecondition),
        ):
            path = f"{self._get_path(secret_id)}/versions/latest"
            version = self._client.get().access_secret_version(
                name=path, retry=None, timeout=_TIMEOUT_SECONDS
            )
            return version.payload.data.decode(errors="surrogateescape")
        return None

    def get_project_number(self, reference: str) -> str:
        """Read from an existing secret's resource name, so that no other API has to be enabled."""
        with self._translate_errors(required_role="viewer"):
            secret = self._client.get().get_secret(
                name=self._get_path(reference), timeout=_TIMEOUT_SECONDS
            )
        return secret.name.split("/")[1]

    def _try_reserve(self, secret_id: str) -> bool:
        """False if `secret_id` has a value: a new version could replace one that is in use."""
        with self._translate_errors(required_role="admin"), suppress(exceptions.AlreadyExists):
            self._client.get().create_secret(
                parent=f"projects/{self._project}",
                secret_id=secret_id,
                secret={"replication": {"automatic": {}}},  # type: ignore[arg-type]
                timeout=_TIMEOUT_SECONDS,
            )
            return True
        return self.read(secret_id) is None

    def _get_path(self, id_or_reference: str) -> str:
        return f"projects/{self._project}/secrets/{id_or_reference.removeprefix('env:')}"

    @contextmanager
    def _translate_errors(self, required_role: str) -> Iterator[None]:
        try:
            yield
        except GoogleAuthError:
            raise ConfigError(
                "There are no usable Google credentials. "
                "Run `gcloud auth application-default login`."
            ) from None
        except exceptions.PermissionDenied as error:
            raise ConfigError(
                f"Secret Manager denied access: {error.message} Run `gcloud services enable "
                f"secretmanager.googleapis.com --project {self._project}`, and check that you "
                f"have roles/secretmanager.{required_role} there."
            ) from None
        except exceptions.GoogleAPIError as error:
            raise ConfigError(f"Secret Manager in {self._project}: {error}") from None
