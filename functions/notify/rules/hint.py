"""The rule for a hint that the forge could not resolve."""

from functions.notify.rules.context import RuleContext, RuleResult
from shared.model.events import ChangeHinted


def route_unresolved_hint(context: RuleContext, event: ChangeHinted) -> RuleResult:
    """The next sweep reads the artifact's history, and so reports the change."""
    record = context.record.clone()
    record.cursor.request_resync()
    return RuleResult(record=record)
