"""How faults are worded."""

import os
import socket
import sys


def printable(text: str | bytes) -> str:
    """Bytes of a file's name that are not UTF-8 are escaped and not replaced, so that names stay distinct."""
    return os.fsencode(text).decode(errors="backslashreplace")


def describe(cause: object) -> str:
    if isinstance(cause, OSError) and cause.filename:
        cause = f"{cause.filename}: {cause.strerror}"
    return printable(str(cause))


def failure_to_start(cause: Exception) -> str:
    return f"a worker on {socket.gethostname()} cannot start: {describe(cause)}"


def report(cause: object) -> None:
    print(f"planish: error: {describe(cause)}", file=sys.stderr)
