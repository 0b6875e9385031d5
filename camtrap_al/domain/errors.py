"""Exceptions whose messages are shown to the user without a traceback."""

DISK_FULL_MESSAGE = "The disk is full. Free some space and try again; no label was lost."


class UserError(Exception):
    """Invalid input or a recoverable state. The one-line message gives the cause and the fix."""


class CorruptDatabaseError(UserError):
    """The project's database is missing, empty or corrupt. The CLI appends a restore hint."""
