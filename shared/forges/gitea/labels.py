"""Maps label names to ids. Gitea itself ignores an unknown name without an error."""

from contextlib import suppress

from shared.base.errors import InvalidArgument, NotFound
from shared.forges.gitea import wire
from shared.forges.gitea.api import GiteaApi

_MAX_NAMES_IN_ERROR = 50


def list_labels(api: GiteaApi, repo: str) -> list[wire.Label]:
    """The repository's own labels, followed by its organization's."""
    labels = api.get(list[wire.Label], repo, "/labels")
    with suppress(NotFound):  # the owner is a user
        labels += api.get_global(list[wire.Label], f"/orgs/{repo.partition('/')[0]}/labels")
    return labels


def find_labels(labels: list[wire.Label], name: str) -> list[wire.Label]:
    """Names are not unique, so this returns all case-insensitive matches, exact ones first."""
    matches = [label for label in labels if label.name.lower() == name.lower()]
    return sorted(matches, key=lambda label: label.name != name)


def resolve_label_ids(api: GiteaApi, repo: str, names: list[str], skip_unknown: bool) -> list[str]:
    """The id of the best match for each name, or with `skip_unknown` the ids of all matches.

    `skip_unknown` is for removals, and the artifact may carry any of the labels with one name.
    """
    labels = list_labels(api, repo) if names else []
    resolved: list[wire.Label] = []
    for name in names:
        matches = find_labels(labels, name)
        if not (matches or skip_unknown):
            known_names = sorted({label.name for label in labels})[:_MAX_NAMES_IN_ERROR]
            raise InvalidArgument(
                f'{repo} has no label "{name}". It has: {", ".join(known_names) or "none"}.'
            )
        resolved += matches if skip_unknown else matches[:1]
    return list(dict.fromkeys(str(label.id) for label in resolved))


def find_displaced_label_ids(api: GiteaApi, repo: str, added_ids: list[str]) -> list[str]:
    """The exclusive labels that Gitea removes from an artifact when `added_ids` are added.

    Mutually exclusive labels share a `scope`, such as `priority` in `priority/high`.
    """
    labels = {str(label.id): label for label in list_labels(api, repo) if label.scope}
    scopes = {labels[id].scope for id in added_ids if id in labels}
    return [id for id, label in labels.items() if label.scope in scopes and id not in added_ids]
