"""Converts between the store's types and Firestore's protobuf messages.

Fields are accessed on raw protobuf (`.pb()`), because access through proto-plus takes several
times the CPU.
"""

import math
import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, cast

from google.cloud.firestore_v1 import types

from shared.backends.store import Precondition, StoredDocument, Write

COMPRESSION_THRESHOLD_BYTES = 64 * 1024

_MAX_CHARACTER = "\x7f"
"""Sorts after every character that an id can contain."""
_INVALID_ID = re.compile(r"\.{0,2}|__.*__|.{1501,}")
_NANOSECONDS_PER_SECOND = 1_000_000_000


def _wrap_request[R](request_type: type[R], protobuf: Any) -> R:
    """The constructor would make a deep copy. `wrap` does not, but has no type annotations."""
    request: R = cast(Any, request_type).wrap(protobuf)
    return request


def join_path(parent: str, *segments: str) -> str:
    for segment in segments:
        if "/" in segment:
            raise ValueError(f"Document path segment {segment!r} must not contain a slash")
    return "/".join((parent, *segments))


def is_valid_id(document_id: str) -> bool:
    return not _INVALID_ID.fullmatch(document_id)


def build_read_request(database: str, paths: Sequence[str]) -> types.BatchGetDocumentsRequest:
    request = types.BatchGetDocumentsRequest.pb()(database=database, documents=paths)
    return _wrap_request(types.BatchGetDocumentsRequest, request)


def parse_read_responses(
    responses: Iterable[types.BatchGetDocumentsResponse],
) -> dict[str, StoredDocument]:
    """Return the documents that exist, by path."""
    return {
        response.found.name: _decode_document(response.found)
        for response in map(types.BatchGetDocumentsResponse.pb, responses)
        if response.HasField("found")
    }


def build_scan_request(
    parent: str, collection: str, prefix: str, after: str | None, limit: int
) -> types.RunQueryRequest:
    query = _build_query(parent, collection, prefix, after, limit)
    request = types.RunQueryRequest.pb()(parent=parent, structured_query=query)
    return _wrap_request(types.RunQueryRequest, request)


def parse_scan_responses(responses: Iterable[types.RunQueryResponse]) -> list[StoredDocument]:
    return [
        _decode_document(response.document)
        for response in map(types.RunQueryResponse.pb, responses)
        if response.HasField("document")
    ]


def build_commit_request(
    database: str, parent: str, writes: Sequence[Write]
) -> types.CommitRequest:
    request = types.CommitRequest.pb()(database=database)
    for write in writes:
        _encode_write(request.writes.add(), parent, write)
    return _wrap_request(types.CommitRequest, request)


def parse_commit_versions(response: types.CommitResponse) -> list[int]:
    results = types.CommitResponse.pb(response).write_results
    return [_decode_version(result.update_time) for result in results]


def build_listen_request(
    database: str, parent: str, collection: str, prefix: str, limit: int | None
) -> types.ListenRequest:
    query = _build_query(parent, collection, prefix, None, limit)
    target = {"query": {"parent": parent, "structured_query": query}}
    request = types.ListenRequest.pb()(database=database, add_target=target)
    return _wrap_request(types.ListenRequest, request)


def _build_query(
    parent: str, collection: str, prefix: str, after: str | None, limit: int | None
) -> Any:
    """Select an id range with cursors on ascending `__name__`, which needs no index."""
    query = types.StructuredQuery.pb()(limit=None if limit is None else {"value": limit})
    query.from_.add(collection_id=collection)
    query.order_by.add(field={"field_path": "__name__"}, direction="ASCENDING")
    if after and after >= prefix:
        query.start_at.values.add(reference_value=join_path(parent, collection, after))
    elif prefix:
        query.start_at.values.add(reference_value=join_path(parent, collection, prefix))
        query.start_at.before = True
    if prefix:
        end_path = join_path(parent, collection, prefix + _MAX_CHARACTER)
        query.end_at.values.add(reference_value=end_path)
        query.end_at.before = True
    return query


def _encode_write(message: Any, parent: str, write: Write) -> None:
    """Copy `write` into the empty protobuf `message`. Stored field names must not change."""
    if write.expect is Precondition.ABSENT:
        message.current_document.exists = False
    elif isinstance(write.expect, int):
        update_time = message.current_document.update_time
        update_time.seconds, update_time.nanos = divmod(write.expect, _NANOSECONDS_PER_SECOND)
    elif write.expect is not Precondition.ANYTHING:
        raise TypeError(f"expect must be a Precondition or an int version, got {write.expect!r}")

    path = join_path(parent, *write.key)
    if write.json is None:
        message.delete = path
        return
    message.update.name = path
    fields = message.update.fields
    fields["format"].integer_value = write.format
    if len(write.json) > COMPRESSION_THRESHOLD_BYTES:
        fields["json_zlib"].bytes_value = zlib.compress(write.json, level=1)
    else:
        fields["json"].string_value = write.json
    if write.expires_at is not None:
        fields["expires_at"].timestamp_value.seconds = math.ceil(write.expires_at)


def _decode_document(document: Any) -> StoredDocument:
    fields = document.fields
    if "json_zlib" in fields:
        json = zlib.decompress(fields["json_zlib"].bytes_value)
    else:
        json = fields["json"].string_value.encode()
    document_id = document.name.rpartition("/")[2]
    version = _decode_version(document.update_time)
    return StoredDocument(document_id, json, fields["format"].integer_value, version)


def _decode_version(update_time: Any) -> int:
    """A document's version is its update time in nanoseconds."""
    return int(update_time.seconds * _NANOSECONDS_PER_SECOND + update_time.nanos)
