"""Documents and bus messages written by an earlier release are read without data loss."""

import json
from pathlib import Path

import pytest

import shared.agents.push_targets  # noqa: F401  (defines `Document` subclasses used by samples)
from shared.backends.documents import FORMAT, Document, NewerFormat, Store
from shared.backends.store import Key, Precondition, Write
from shared.base.clock import Clock
from shared.model.messages import Envelope, Wake

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "testdata" / "format-1"
SET_FIELDS = {"changes"}
"""Fields that are sets, and so are serialized as lists in arbitrary order."""


def load_samples(file_name):
    return map(json.loads, (SAMPLE_DIRECTORY / file_name).read_text("utf-8").splitlines())


def find_document_classes(base_class=Document):
    """Return the imported subclasses of `base_class` in `shared`, by collection name."""
    classes = {}
    for subclass in base_class.__subclasses__():
        if "collection" in vars(subclass) and subclass.__module__.startswith("shared."):
            classes[subclass.collection] = subclass
        classes |= find_document_classes(subclass)
    return classes


def is_preserved(stored, loaded, field_name=None):
    """Return whether `loaded` equals `stored`, ignoring keys that only `loaded` has."""
    if isinstance(stored, dict):
        return all(
            key in loaded and is_preserved(value, loaded[key], key) for key, value in stored.items()
        )
    if isinstance(stored, list):
        if field_name in SET_FIELDS:
            return sorted(stored) == sorted(loaded)
        return len(stored) == len(loaded) and all(map(is_preserved, stored, loaded, strict=True))
    return stored == loaded


def write_and_load_document(backend, sample, format_version):
    key, content = Key(sample["collection"], sample["id"]), json.dumps(sample["document"]).encode()
    backend.commit("acme", [Write(key, content, Precondition.ANYTHING, format_version)])
    document_class = find_document_classes()[sample["collection"]]
    return Store(backend, "acme", Clock()).get(document_class, sample["id"])


def test_format_1_documents_load_without_data_loss(backend):
    for sample in load_samples("documents.jsonl"):
        document = write_and_load_document(backend, sample, format_version=1)
        assert is_preserved(sample["document"], document.model_dump(mode="json")), sample["id"]


def test_format_1_messages_load_without_data_loss():
    for sample in load_samples("messages.jsonl"):
        message_class = Envelope if sample["topic"] == "events" else Wake
        message = message_class.model_validate_json(json.dumps(sample["message"]))
        assert is_preserved(sample["message"], message.model_dump(mode="json"))


def test_document_with_a_newer_format_is_rejected(backend):
    sample = next(load_samples("documents.jsonl"))
    with pytest.raises(NewerFormat):
        write_and_load_document(backend, sample, format_version=FORMAT + 1)
