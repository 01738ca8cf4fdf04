"""The settings that may hold a secret. Only a run's owner can read them; others see stand-ins."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from fr_hpc.settings import WITHHELD, as_data

_PRIVATE = re.compile(
    r"(?:^|\.)(?:servers\..+\.(?:wrapper|command|args|variables)|(?P<url>(servers|providers)\..+\.url)"
    r"|site\.(?:setup|directives|gather_directives|options))(?:\.|$)"
)

Withheld = list[tuple[list[str | int], Any]]  # each value, after the keys that lead to it


def split(settings: Any) -> tuple[Any, Withheld]:
    """The settings as plain data with stand-ins, and what those stand for. Keys may be dotted."""
    withheld: Withheld = []

    def walk(value: Any, path: list[str | int]) -> Any:
        name = ".".join(key for key in path if isinstance(key, str))
        if value not in (None, [], {}) and (kind := _PRIVATE.search(name)):
            # A stand-in would fail the profile's own checks, so its keys are emptied instead.
            shown = (
                type(value)() if path[0] == "site" else _stand_in(value, is_url=bool(kind["url"]))
            )
            if shown != value:
                withheld.append((path, value))
            return shown
        if isinstance(value, dict):
            return {key: walk(inner, [*path, key]) for key, inner in value.items()}
        if isinstance(value, list) and not all(isinstance(item, int) for item in value):
            return [walk(item, [*path, at]) for at, item in enumerate(value)]
        return value

    return walk(as_data(settings), []), withheld


def public(settings: Any) -> Any:
    return split(settings)[0]


def put_back(settings: Any, withheld: Iterable[tuple[list[str | int], Any]]) -> None:
    for (*above, last), value in withheld:
        table = settings
        for key in above:
            table = table[key]
        table[last] = value


def _stand_in(value: Any, *, is_url: bool = False) -> Any:
    """It has the value's type, and a short digest, so that two values can be told apart."""
    if isinstance(value, dict):
        return {name: _stand_in(inner) for name, inner in value.items()}
    if WITHHELD in str(value):
        return value
    mark = f"{WITHHELD}{hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:6]})"
    # Anyone on a node can see which host it talks to. A gateway's path may hold a token.
    if is_url and (address := re.fullmatch(r"(\w+://[^/@?]+)(/[^?]*)?", str(value))):
        return value if (address[2] or "").strip("/") in ("", "v1") else f"{address[1]}/{mark}"
    return [mark] if isinstance(value, list) else mark
