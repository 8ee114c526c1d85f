"""Short hashes for ids and comparisons. They are stored, so the algorithm must not change."""

import hashlib
import uuid


def _hash_parts(parts: tuple[object, ...]) -> bytes:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).digest()


def compute_digest(*parts: object) -> str:
    return _hash_parts(parts)[:10].hex()


def compute_text_digest(text: str) -> str:
    """Equal for texts that differ only in white space, which forges may normalize."""
    return compute_digest(*text.split())


def derive_uuid(*parts: object) -> str:
    """A deterministic id in the form of a version 4 UUID, the only version that Linear accepts."""
    return str(uuid.UUID(bytes=_hash_parts(parts)[:16], version=4))
