"""Tables as plain text, which reads the same in a terminal, a pipe and a log."""

import json
from collections.abc import Sequence
from typing import Any


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def setting(value: Any) -> str:
    """As the user typed it: a threshold of 0.0001 is not rounded like a score."""
    return str(value) if isinstance(value, float) else cell(value)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.{0 if seconds >= 10 else 1}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def text_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Columns of numbers stand to the right, all others to the left."""
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    for at in range(len(header)):
        width = max(len(line[at]) for line in lines)
        is_numeric = all(type(row[at]) in (int, float, type(None)) for row in rows)
        for line in lines:
            line[at] = line[at].rjust(width) if is_numeric else line[at].ljust(width)
    return "\n".join("  ".join(line).rstrip() for line in lines)
