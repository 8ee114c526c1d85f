"""The error that the command line reports without a traceback."""


class CliError(Exception):
    """Ends the command with this message and exit status 1."""
