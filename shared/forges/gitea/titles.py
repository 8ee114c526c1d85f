"""Gitea has no draft flag to set: a pull request is a draft if its title starts with a prefix."""

import re

from shared.base.errors import InvalidArgument

DRAFT_PREFIX = "WIP: "
_DEFAULT_DRAFT_PREFIXES = re.compile(r"(?:(?:WIP:|\[WIP\])\s*+)++(?=.)", re.IGNORECASE)
_MAX_TITLE_WIDTH = 255


def split_draft_prefix(title: str) -> tuple[str, bool]:
    """The title without Gitea's default draft prefixes, and whether it had one."""
    prefix = _DEFAULT_DRAFT_PREFIXES.match(title)
    return (title[prefix.end() :], True) if prefix else (title, False)


def build_title(title: str, *, draft: bool = False) -> str:
    """The title to send. Raises if Gitea would truncate it, which it does without an error."""
    title = DRAFT_PREFIX + title if draft and not split_draft_prefix(title)[1] else title
    width = sum(1 if character <= "\xff" else 2 for character in title)
    if width > _MAX_TITLE_WIDTH:
        raise InvalidArgument(
            f"title: Gitea keeps {_MAX_TITLE_WIDTH} characters, including a draft's prefix, and "
            f"counts those outside Latin-1 twice. This title has {width}."
        )
    return title
