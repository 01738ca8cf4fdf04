"""Settings are parsed once into frozen, typed objects, with errors that name the key."""

import codecs
import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from fr_hpc.errors import SettingsError


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every table of settings. `__post_init__` may raise ValueError."""


S = TypeVar("S", bound=Settings)


def suggest(word: str, valid: Iterable[str]) -> str:
    """The sentence that follows "unknown X": the nearest valid word, or all of them."""
    choices = sorted(valid)
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices) or '(none)'}."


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
    return prefix + problem


def read_toml(path: Path) -> dict[str, Any]:
    """Read TOML as editors save it: with a byte-order mark, as UTF-16, with any line ends."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"Can't read {path}: {error.strerror}.") from None
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from None
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", text))
    except tomllib.TOMLDecodeError as error:
        typographic = re.search("[“”‘’\u00a0]", text)
        hint = " Replace its curly quotes or no-break spaces with plain ones." if typographic else ""
        raise SettingsError(f"{path} is not valid TOML: {error}.{hint}") from None
