import logging

import pytest

from shared.base import logs


def test_logged_exception_has_the_fields_bound_when_it_was_raised(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("forgewake"), "handlers", [caplog.handler])
    with (
        pytest.raises(ValueError, match="private") as exception_info,
        logs.bind_fields(tenant="acme"),
        logs.bind_fields(delivery="d1"),
    ):
        raise ValueError("private")

    logs.exception("message not handled", exception_info.value)

    fields = caplog.records[-1].fields
    assert (fields["tenant"], fields["delivery"], fields["error"]) == ("acme", "d1", "ValueError")
