"""Speeds up episodes by avoiding JWT signing, logging and garbage collection. Results are equal."""

import gc
import logging
import os
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import jwt

_PEM_BY_APP_SLUG = {}
_original_encode = jwt.encode


def get_private_key_pem(app):
    """Cached across episodes: the sandbox gives every App with the same slug the same key."""
    if app.slug not in _PEM_BY_APP_SLUG:
        _PEM_BY_APP_SLUG[app.slug] = app.private_key
    return _PEM_BY_APP_SLUG[app.slug]


@cache
def _encode_jwt(claim_items, key, algorithm):
    return _original_encode(dict(claim_items), key, algorithm)


@contextmanager
def apply_optimizations():
    """Cache JWT signatures and disable logging. Also restores `os.environ` on exit."""
    with (
        patch.dict(os.environ),
        patch.object(logging.getLogger("forgewake"), "disabled", True),
        patch("jwt.encode", lambda claims, *args: _encode_jwt(tuple(claims.items()), *args)),
    ):
        yield


@contextmanager
def defer_garbage_collection():
    """Disable collection in the block. On exit, collect generation 0, which has all new objects."""
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        gc.enable()
