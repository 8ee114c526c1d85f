"""The routing rules, one module for each kind of event.

A rule is a pure function from a `RuleContext` and an event to a `RuleResult` or a
`MissingInput`. It does no I/O, and changes only its own clone of the artifact's record.
"""
