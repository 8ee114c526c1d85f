"""The results of `forgewake doctor`'s checks."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from shared.base.errors import ApiError


class Finding(NamedTuple):
    level: Literal["ok", "warning", "failure"]
    detail: str
    remedy: str | None = None
    """Required unless `level` is `ok`."""


type Findings = Iterator[Finding]


def format_cause(error: ApiError) -> str:
    """The first sentence of `error`. The rest is advice for an agent, not for an operator."""
    sentence = str(error).partition(". ")[0].removesuffix(", so nothing was written")
    return f"{sentence.rstrip('.')}."
