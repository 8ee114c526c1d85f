"""No query may need an index: Terraform disables all indexes, and the emulator does not check."""

import asyncio
import importlib
import pkgutil
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue

import grpc
import pytest
from google.cloud.firestore_v1 import types

from shared.backends.documents import Document
from shared.backends.google.firestore import FirestoreBackend
from shared.backends.store import Backend, Key, Precondition, Write
from tests.deploy.stack import ROOT

pytestmark = pytest.mark.timeout(900)

_ORDER_BY_NAME = types.StructuredQuery.Order(
    field={"field_path": "__name__"}, direction="ASCENDING"
)


def needs_index(query: types.StructuredQuery) -> bool:
    """Documents are stored in order of name within a collection. Other orders need an index."""
    return (
        "where" in query
        or "find_nearest" in query
        or list(query.order_by) not in ([], [_ORDER_BY_NAME])
        or any(source.all_descendants for source in query.from_)
    )


def find_document_classes(document_class: type[Document] = Document) -> list[type[Document]]:
    stored_classes = (
        [document_class]
        if hasattr(document_class, "collection")
        and not document_class.__module__.startswith("tests")
        else []
    )
    return stored_classes + [
        descendant
        for subclass in document_class.__subclasses__()
        for descendant in find_document_classes(subclass)
    ]


@pytest.fixture(scope="module")
def document_classes():
    for package in ("shared", "functions"):
        for module in pkgutil.walk_packages([str(ROOT / package)], f"{package}."):
            importlib.import_module(module.name)
    return find_document_classes()


@pytest.fixture
def recording_backend():
    """Yield a backend on a stub Firestore, and a queue of the queries and documents it receives."""
    received = SimpleQueue()

    def run_query(request, context):
        received.put(request.structured_query)
        return iter(())

    def listen(requests, context):
        for request in requests:
            if "add_target" in request:
                received.put(request.add_target.query.structured_query)
        yield from ()

    def commit(request, context):
        received.put(request.writes[0].update)
        return types.CommitResponse.serialize(types.CommitResponse(write_results=[{}]))

    handlers = {
        "Commit": grpc.unary_unary_rpc_method_handler(commit, types.CommitRequest.deserialize),
        "RunQuery": grpc.unary_stream_rpc_method_handler(
            run_query, types.RunQueryRequest.deserialize
        ),
        "Listen": grpc.stream_stream_rpc_method_handler(listen, types.ListenRequest.deserialize),
    }
    service = grpc.method_handlers_generic_handler("google.firestore.v1.Firestore", handlers)
    server = grpc.server(ThreadPoolExecutor(4), [service])
    host = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    with closing(FirestoreBackend("project", emulator_host=host)) as backend:
        yield backend, received
    server.stop(None).wait()


@pytest.mark.parametrize(
    "query",
    [
        {"where": {"field_filter": {"field": {"field_path": "format"}, "op": "EQUAL"}}},
        {"order_by": [{"field": {"field_path": "expires_at"}, "direction": "ASCENDING"}]},
        {"order_by": [{"field": {"field_path": "__name__"}, "direction": "DESCENDING"}]},
        {"from_": [{"collection_id": "inbox", "all_descendants": True}]},
    ],
)
def test_query_that_needs_an_index_is_detected(query):
    assert needs_index(types.StructuredQuery(query))


@pytest.mark.parametrize("prefix", ["", "dana:"])
@pytest.mark.parametrize("after", [None, "dana:5"])
def test_scan_needs_no_index(recording_backend, prefix, after):
    backend, queries = recording_backend

    backend.scan("acme", "inbox", prefix, after, 10)

    assert not needs_index(queries.get(timeout=10))


def test_listening_needs_no_index(recording_backend):
    backend, queries = recording_backend

    async def get_first_query():
        async with backend.listen("acme", "inbox", "dana:"):
            return await asyncio.to_thread(queries.get, timeout=10)

    assert not needs_index(asyncio.run(get_first_query()))


def test_backend_has_no_other_query_method():
    def get_public_methods(backend_class):
        return {name for name in vars(backend_class) if not name.startswith("_")} - {"close"}

    sources = [
        file
        for package in ("shared", "functions", "infra")
        for file in ROOT.glob(f"{package}/**/*.py")
    ]
    client_import = re.compile(r"(?<!\.)google\.(cloud(\.| import ))?firestore")
    importing_files = {file.name for file in sources if client_import.search(file.read_text())}

    assert importing_files <= {"firestore.py", "firestore_listen.py", "firestore_wire.py"}
    assert get_public_methods(FirestoreBackend) == get_public_methods(Backend)
    assert get_public_methods(Backend) == {"read", "scan", "commit", "listen", "purge_expired"}


def test_every_collection_is_exempt_from_indexing(stack, document_classes):
    exemptions = stack.get_instances("google_firestore_field.unindexed")

    assert set(exemptions) == {document_class.collection for document_class in document_classes}
    for exemption in exemptions.values():
        assert (exemption["field"], exemption["index_config"]) == ("*", [{"indexes": []}])
    assert stack.get_resources("google_firestore_index") == []


def test_every_expiring_collection_has_a_ttl_policy_on_the_written_field(
    stack, document_classes, recording_backend
):
    policies = stack.get_instances("google_firestore_field.expiry")
    write = Write(Key("probes", "a"), b"{}", Precondition.ANYTHING, expires_at=1.0)
    backend, documents = recording_backend

    backend.commit("acme", [write])

    fields = documents.get(timeout=10).fields
    assert set(policies) == {
        document_class.collection
        for document_class in document_classes
        if document_class.get_expiry_time != Document.get_expiry_time
    }
    for policy in policies.values():
        assert policy["ttl_config"] and "timestamp_value" in fields[policy["field"]]
