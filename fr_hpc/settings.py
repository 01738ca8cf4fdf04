"""Settings are parsed once into frozen, typed objects, with errors that name the key."""

import datetime
import difflib
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from fr_hpc.errors import SettingsError

# How a stand-in for a private setting begins, in a run as others than its owner read it.
WITHHELD = "(private-"


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every table of settings. `__post_init__` may raise ValueError.

    The comment above a field is its entry in docs/job-file.md; `make docs` writes that page.
    """


S = TypeVar("S", bound=Settings)

_KINDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


def suggest(word: str, valid: Iterable[str], *, show_all: bool = False) -> str:
    """The sentence that follows "unknown X": the nearest valid word, or all of them."""
    choices = sorted(valid)
    listed = f"Choose from: {', '.join(choices) or '(none)'}."
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{nearest[0]}'?" + (f" {listed}" if show_all else "")
    return listed


def as_data(value: object) -> Any:
    """As it reads back from JSON: dicts, lists and plain values."""
    return msgspec.json.decode(msgspec.json.encode(value))


def parse(kind: type[S], table: Mapping[str, Any], where: str) -> S:
    """Turn a table into `kind`. `where` says in errors which file or section it came from."""
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{where}: {_explain(kind, str(error))}") from None


def _explain(kind: type[Settings], message: str) -> str:
    problem, _, location = message.partition(" - at `$.")
    key = location.rstrip("`")
    expected: Any = msgspec.inspect.type_info(kind)
    for name in filter(None, key.split(".")):
        fields = {field.name: field.type for field in getattr(expected, "fields", ())}
        expected = fields.get(name)
    prefix = f"{key}: " if key else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        valid = [field.name for field in getattr(expected, "fields", ())]
        return f"{prefix}unknown key '{unknown[1]}'. {suggest(unknown[1], valid)}"
    if problem.startswith("Invalid enum value"):
        options = getattr(expected, "types", [expected])
        values = [str(value) for option in options for value in getattr(option, "values", ())]
        problem += f". Choose from: {', '.join(values)}."
    if problem.startswith("Expected"):
        problem = re.sub(
            r"`(\w+)(?: \| null)?`", lambda kind: _KINDS.get(kind[1], kind[0]), problem
        )
    return prefix + problem


def parse_toml(text: str) -> dict[str, Any]:
    """No setting is a date or a time of day, so an unquoted 04:00:00 is meant as text."""

    def as_meant(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: as_meant(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(as_meant, value))
        return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value

    table: dict[str, Any] = as_meant(tomllib.loads(text))
    return table


def read_toml(path: Path) -> dict[str, Any]:
    """Read TOML as editors save it: with a byte-order mark, as UTF-16, with any line ends."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"Can't read {path}: {error.strerror}.") from None
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from None
    text = re.sub(r"\r\n?", "\n", text)
    try:
        return parse_toml(text)
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    hint = ""
    if re.search("[“”‘’\u00a0]", line):
        hint = " Replace its curly quotes or no-break spaces with plain ones."
    elif re.fullmatch(r"[^=]+=[^\"'=\[]+", line) and "overwrite" not in str(error):
        hint = " Text needs quotes."
    return f"{hint}\n  {line[:200]}"
