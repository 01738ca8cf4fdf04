"""Where a file that isn't understood may keep a field, and the flag that names it."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from fr_hpc.records.chats import is_chat
from fr_hpc.records.names import CHATS
from fr_hpc.records.paths import opened, paths_in
from fr_hpc.records.rows import JsonObject

_OFFERED = 8
# Lists that hold the answer itself, which would ground every claim, or only ids.
_NOT_PASSAGES = (
    *(*CHATS, "earlier_turns", "choices", "content", "output", "parts"),
    *("claims", "atoms", "sources"),
)
# These are matched with a path's words.
_ASKS = re.compile(r"\b(?:prompt|question|quer|input|instruct|ask|(?:in|q)\b)")
_ANSWERS = re.compile(r"\b(?:answer|resp|repl|out|generat|complet|pred|hyp|summar|(?:gens?|a)\b)")
_IS_GIVEN = re.compile(
    r"\b(?:error|system|target|gold|ref|expect|truth|ideal|correct|label|context|doc|passage|source)"
)
_IS_ABOUT_IT = re.compile(
    r"\b(?:id|uu?id|qid|type|role|reason|model|name|time|date|status|hash|url)$"
)


def offer(row: JsonObject, role: str, flag: str = "") -> str:
    """A flag to paste is given only where one field is the likely one."""
    flag = flag or f"--{role}-field"
    if {"status", "input"} <= row.keys() and row.keys() & {"citation_text", "error"}:
        return (
            "This looks like a result of frhpc. To check its answers again, and pay only for what "
            "has changed, give the answers as --input and the result's folder as --reuse RUN."
        )
    if role == "contexts":
        found = {path: value for path, value in paths_in(row) if _may_be_passages(path, value)}
        likely = sorted(found, key=lambda path: -len(str(found[path])))[:1]
    else:
        found = {}
        for path, value in _texts(row, "", "*" if role == "text" else "0"):
            found.setdefault(path, value)
        likely = _likely(list(found), role)
    if not found or role == "id":
        return f"Name the right one with {flag}."
    shown = list(dict.fromkeys([*likely, *found]))[:_OFFERED]
    places = ", ".join(f"{path!r} ({_start(found[path])})" for path in shown)
    advice = f"The {role} could be in {places}."
    if len(likely) == 1:
        return f"{advice} Name it, as in {flag} {shlex.quote(likely[0])}."
    several = " If several hold answers, make a run for each." * (role == "text")
    return f"{advice} Name it with {flag}.{several}"


def _start(value: Any) -> str:
    text = " ".join(str(value)[:200].split())
    return text if len(text) <= 30 else f"{text[:30]}…"


def _may_be_passages(path: str, value: Any) -> bool:
    is_list = isinstance(value, list) and bool(value) and isinstance(value[0], str | dict)
    return is_list and path.rpartition(".")[2] not in _NOT_PASSAGES


def _words(path: str) -> str:
    return " ".join(re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", path)).lower()


def _likely(paths: list[str], role: str) -> list[str]:
    """By their names. The longest text is as often the prompt as the answer."""
    own, other = (_ANSWERS, _ASKS) if role == "text" else (_ASKS, _ANSWERS)
    named = {path: _words(path) for path in paths}
    possible = [
        path
        for path, words in named.items()
        if not (other.search(words) or _IS_GIVEN.search(words) or _IS_ABOUT_IT.search(words))
    ]
    ends = {path.rpartition(".")[2] for path in possible if own.search(named[path])}
    return [path for path in possible if path.rpartition(".")[2] in ends] or possible


def _texts(value: Any, path: str, each: str) -> Iterator[tuple[str, Any]]:
    """The paths to texts and chats. `each` is the step that stands for a list's items."""
    value = opened(value)
    if isinstance(value, str) or (isinstance(value, list) and is_chat(value)):
        yield from [(path, value)] if value else ()
    elif isinstance(value, list) or (each == "*" and _is_by_name(value, path)):
        for item in list(value.values() if isinstance(value, dict) else value)[:3]:
            yield from _texts(item, f"{path}.{each}".removeprefix("."), each)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, f"{path}.{key}" if path else key, each)


def _is_by_name(value: Any, path: str) -> bool:
    """Whether it holds things of one kind, such as answers by their ids or by their models."""
    if not isinstance(value, dict) or len(value) < 2 or len(set(map(type, value.values()))) > 1:
        return False
    is_plural = path.endswith("s") and _ANSWERS.search(_words(path.rpartition(".")[2]))
    if is_plural and not any(_IS_ABOUT_IT.search(_words(key)) for key in value):
        return True
    shapes = {tuple(item) if isinstance(item, dict) else () for item in value.values()}
    is_alike = (
        len(shapes) == 1
        and () not in shapes
        and not any(_ASKS.search(_words(key)) or _IS_GIVEN.search(_words(key)) for key in value)
    )
    return is_alike or all(re.search(r"\d", key) for key in value)
