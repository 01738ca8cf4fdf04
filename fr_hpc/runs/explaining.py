"""Errors in words for the user."""

import errno

from fr_hpc.errors import FrhpcError
from fr_hpc.runs.retry import PASSING

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
NO_ROOM_ADVICE = "The disk or quota is full. Saved rows are intact: free some space, then resume."


def explain(error: BaseException) -> str:
    """The error in words for the user."""
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return NO_ROOM_ADVICE
    if isinstance(error, OSError) and error.errno in PASSING:
        return f"The file system keeps failing: {error}. Saved rows are intact: resume later."
    kind = "" if isinstance(error, FrhpcError) else f"{type(error).__name__}: "
    return encodable(f"{kind}{error}")


def encodable(text: str) -> str:
    """JSON can't hold half of a surrogate pair, and an error's message may."""
    return text.encode(errors="backslashreplace").decode()
