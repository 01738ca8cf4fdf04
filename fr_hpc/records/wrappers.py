"""The rows of a JSON file that is one object: by column, by id, under a key, or just itself."""

from collections.abc import Collection
from typing import Any

from fr_hpc.records.chats import is_chat
from fr_hpc.records.layouts import layout_of, rows_within
from fr_hpc.records.names import CHATS, Wanted, fold, matching
from fr_hpc.records.rows import BadRow, JsonObject, OuterFields

# Beside a corpus's list, these say nothing that a claim could be about.
_BOOKKEEPING = {"version", "schema", "$schema", "count", "total", "page", "next", "previous"}
# An object with such a list is one record, and the list holds no answers.
_PASSAGES = ("hits", "docs", "passages", "evidence")


def rows_in(whole: JsonObject, wanted: Wanted) -> list[JsonObject]:
    known = wanted.known_names()
    if rows := rows_within(whole) or _by_position(whole):
        return rows
    is_named = _has_name(whole, known)
    if any(is_chat(whole[name]) for name in matching(CHATS, whole)):
        return [whole]
    if all(isinstance(value, dict) for value in whole.values()):
        return _from_objects(whole, known)
    lists = {key: value for key, value in whole.items() if isinstance(value, list)}
    shared = {key: value for key, value in whole.items() if key not in lists}
    if len(set(map(len, lists.values()))) == 1 and not _has_name(shared, known):
        are_cells = len(lists) > 1 and not any(dict in map(type, v) for v in lists.values())
        if (is_named and not shared) or (are_cells and not wanted.is_corpus):
            cells = zip(*lists.values(), strict=True)
            return [shared | dict(zip(lists, row, strict=True)) for row in cells]
    if not wanted.is_corpus:
        layout = layout_of(whole)
        is_asked = any(isinstance(value, str) for value in shared.values())
        if (layout and "text" in layout.paths) or (is_asked and _has_name(lists, _PASSAGES)):
            return [whole]
        is_named = _has_name(whole, known - set(wanted.usual["id"]))  # a run may have an id too
    if is_named:
        return [whole]
    tables = [key for key, rows in lists.items() if set(map(type, rows)) == {dict}]
    if len(tables) > 1:  # such as test cases beside their metrics
        tables = [key for key in tables if _has_name(whole[key][0], known)]
    if len(tables) != 1:
        return [whole]
    rows = lists[tables[0]]
    outer = {k: v for k, v in whole.items() if k != tables[0] and fold(k) not in _BOOKKEEPING}
    if not wanted.is_corpus or not outer:
        return rows
    # Rows with no id, title or text are parts of what the outer fields describe.
    return [*rows, OuterFields(outer)] if _has_name(rows[0], known) else [whole]


def _has_name(row: JsonObject, known: Collection[str]) -> bool:
    return any(fold(name) in known for name in row)


def _by_position(whole: JsonObject) -> list[JsonObject]:
    """As pandas writes with orient="split", and so MLflow."""
    names: Any = whole.get("columns")
    rows: Any = whole.get("data")
    if whole.keys() - {"index"} != {"columns", "data"} or not type(names) is type(rows) is list:
        return []
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return []
    if len(set(names := list(map(str, names)))) < len(names):
        raise BadRow("two columns have the same name. Rename one.")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _from_objects(whole: JsonObject, known: Collection[str]) -> list[JsonObject]:
    is_named = _has_name(whole, known)
    if len(whole) == 1 and not is_named:
        [inner] = whole.values()
        if all(isinstance(row, dict) and _has_name(row, known) for row in inner.values()):
            return _from_objects(inner, known)
    index = dict(next(iter(whole.values()), ())).keys()
    is_numbered = bool(index) and list(index) == list(map(str, range(len(index))))
    if (is_named or is_numbered) and all(column.keys() == index for column in whole.values()):
        return [{name: whole[name][at] for name in whole} for at in index]  # as pandas writes
    if is_named:
        return [whole]
    return [{"key" if "id" in row else "id": key, **row} for key, row in whole.items()]
