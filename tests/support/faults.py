"""Exceptions for fault injection."""


class Crash(BaseException):
    """Simulates process termination: `except Exception` handlers do not catch it."""
