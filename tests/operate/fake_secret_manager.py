"""A gRPC fake of the Secret Manager methods that Forgewake calls. Google has no emulator."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from google.cloud import secretmanager_v1 as api

PROJECT_NUMBER = "123456789012"


class FakeSecretManager:
    def __init__(self, project: str) -> None:
        self.project = project
        self.versions: dict[str, list[str]] = {}
        self.enabled = True
        self.host = ""

    def create_secret(self, request, context):
        replication = api.Secret.pb(request.secret).replication.WhichOneof("replication")
        if not re.fullmatch(r"[\w-]{1,255}", request.secret_id) or not replication:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "Bad id, or no replication.")
        if (
            self._parse_secret_id(f"{request.parent}/secrets/{request.secret_id}", context)
            in self.versions
        ):
            context.abort(grpc.StatusCode.ALREADY_EXISTS, "Secret already exists.")
        self.versions[request.secret_id] = []
        return api.Secret(name=f"projects/{PROJECT_NUMBER}/secrets/{request.secret_id}")

    def get_secret(self, request, context):
        secret_id = self._get_existing_id(request.name, context)
        return api.Secret(name=f"projects/{PROJECT_NUMBER}/secrets/{secret_id}")

    def add_secret_version(self, request, context):
        self.versions[self._get_existing_id(request.parent, context)].append(
            request.payload.data.decode()
        )
        return api.SecretVersion()

    def access_secret_version(self, request, context):
        versions = self.versions[self._get_existing_id(request.name, context)]
        if not versions:
            context.abort(grpc.StatusCode.NOT_FOUND, "Secret has no versions.")
        return api.AccessSecretVersionResponse(payload={"data": versions[-1].encode()})

    def _get_existing_id(self, name: str, context) -> str:
        if (secret_id := self._parse_secret_id(name, context)) not in self.versions:
            context.abort(grpc.StatusCode.NOT_FOUND, "Secret not found.")
        return secret_id

    def _parse_secret_id(self, name: str, context) -> str:
        _, project, _, secret_id, *_ = name.split("/")
        if not self.enabled or project != self.project:
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "The API has not been used here.")
        return secret_id


@contextmanager
def start_secret_manager(project: str) -> Iterator[FakeSecretManager]:
    fake = FakeSecretManager(project)
    methods = {
        "CreateSecret": fake.create_secret,
        "GetSecret": fake.get_secret,
        "AddSecretVersion": fake.add_secret_version,
        "AccessSecretVersion": fake.access_secret_version,
    }
    handlers = {
        name: grpc.unary_unary_rpc_method_handler(
            method,
            getattr(api, f"{name}Request").deserialize,
            lambda message: type(message).serialize(message),
        )
        for name, method in methods.items()
    }
    service = "google.cloud.secretmanager.v1.SecretManagerService"
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(service, handlers)]
    )
    fake.host = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield fake
    finally:
        server.stop(None).wait()
