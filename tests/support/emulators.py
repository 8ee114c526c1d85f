"""Fixtures for Google's emulators, and for running a test against both store backends."""

import os
import sqlite3
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path

import pytest

from infra import emulators
from shared.backends.google.firestore import FirestoreBackend
from shared.backends.sqlite.store import SqliteBackend
from shared.backends.store import Backend


def _require_emulator(
    emulator: Callable[[], AbstractContextManager[str]],
) -> AbstractContextManager[str]:
    """If the emulator is not installed, fail the test in CI and skip it elsewhere."""
    try:
        return emulator()
    except emulators.EmulatorMissingError as error:
        if os.environ.get("CI") == "true":
            pytest.fail(str(error), pytrace=False)
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def firestore_emulator() -> Iterator[str]:
    with _require_emulator(emulators.start_firestore_emulator) as host:
        yield host


@pytest.fixture(scope="session")
def pubsub_emulator() -> Iterator[str]:
    with _require_emulator(emulators.start_pubsub_emulator) as host:
        yield host


@pytest.fixture
def project() -> str:
    """A unique project ID, which isolates the test's data on a shared emulator."""
    return f"test-{uuid.uuid4().hex[:20]}"


@pytest.fixture
def disable_fsync(monkeypatch: pytest.MonkeyPatch) -> None:
    """Keep SQLite at `synchronous = OFF`, because fsync dominates the run time of short tests."""
    connect = sqlite3.connect

    def ignore_synchronous_pragma(action, name, *_):
        is_ignored = action == sqlite3.SQLITE_PRAGMA and name == "synchronous"
        return sqlite3.SQLITE_IGNORE if is_ignored else sqlite3.SQLITE_OK

    def connect_without_fsync(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA synchronous = OFF")
        connection.set_authorizer(ignore_synchronous_pragma)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_without_fsync)


@pytest.fixture(params=["sqlite", "firestore"])
def backend(
    request: pytest.FixtureRequest, tmp_path: Path, project: str, disable_fsync: None
) -> Iterator[Backend]:
    if request.param == "sqlite":
        store_backend = SqliteBackend(tmp_path / "store.db")
    else:
        host = request.getfixturevalue("firestore_emulator")
        store_backend = FirestoreBackend(project, emulator_host=host)
    with closing(store_backend):
        yield store_backend
