"""A record's `sources`, `claims` and `contexts`, from the shapes in which people keep them."""

import ast
import json
import re
import warnings
from typing import Any

from fr_hpc.records.rows import BadRow, JsonObject, kind_of, plain

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMPY_LIST = re.compile(rf"\[(?:\s*+(?:{_QUOTED}))++\s*\]")
_TABLE = re.compile(r"\|[ :]*+-++[ :]*+(?:\||$)|^ *+\|.*\| *+$", re.MULTILINE)
_PASSAGE_FIELDS = ("text", "content", "contents", "page_content", "passage", "snippet")


def as_list(value: Any, *, split: bool = False) -> list[Any]:
    """A list, one item, or a cell that spells a list as JSON, Python or NumPy prints it.

    `split` is for short items such as ids, which people also type with `;`, `|` or `,` between.
    """
    if isinstance(value, dict) and _is_by_column(value):
        return [dict(zip(value, item, strict=True)) for item in zip(*value.values(), strict=True)]
    if not isinstance(value, str):
        return value if isinstance(value, list) else [] if value is None else [value]
    text = value.strip()
    if re.match(r"""\[\s*(?:["'{\]]|null|None)""", text) or (split and text.startswith("[")):
        return _spelled_list(text, split)
    if split:
        return _split(text)
    return [value] if text else []


def _is_by_column(value: JsonObject) -> bool:
    """Hugging Face saves a list of objects as an object of lists."""
    lengths = {len(column) if isinstance(column, list) else -1 for column in value.values()}
    return (
        len(lengths) == 1 and -1 not in lengths and bool(value.keys() & {*_PASSAGE_FIELDS, "value"})
    )


def _split(text: str) -> list[str]:
    separator = next((mark for mark in "\n;|" if mark in text), ",")
    return [item.strip() for item in text.split(separator) if item.strip()]


def between_bars(value: Any) -> list[Any]:
    """DeepEval joins passages with a bare `|`. One beside a space or in a table is text."""
    items = as_list(value)
    if not isinstance(value, str) or items != [value] or _TABLE.search(value):
        return items
    return re.split(r"(?<![ |])\|(?![ |])", value)


def _spelled_list(text: str, split: bool) -> list[Any]:
    for parse in (json.loads, _python_list):
        try:
            if isinstance(items := plain(parse(text)), list):
                return items
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
    if split and re.fullmatch(r"""\[[^"'[\]]*\]""", text):
        return _split(text[1:-1])
    raise BadRow(f'starts like a list but is not one: {text[:40]!r}. Write ["one", "two"].')


def _python_list(text: str) -> Any:
    if _NUMPY_LIST.fullmatch(text):  # no commas, so Python would join the items into one
        text = f"[{','.join(re.findall(_QUOTED, text))}]"
    with warnings.catch_warnings(action="ignore"):  # about unknown escapes
        return ast.literal_eval(text)


def as_json(record: Any) -> str:
    """The text of a passage or document that is only fields."""
    return json.dumps(record, ensure_ascii=False)


def as_id(value: Any) -> str | int:
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return int(value)  # pandas writes whole numbers so once a column has had a gap
    if value is None or value == "":
        raise BadRow("is empty.")
    if type(value) not in (str, int):
        raise BadRow(f"must be text or a whole number, not {kind_of(value)} ({value!s:.40}).")
    return value  # type: ignore[no-any-return]


def as_sources(value: Any, *, split: bool) -> list[str]:
    try:
        return [str(as_id(item)) for item in as_list(value, split=split)]
    except BadRow as problem:
        raise BadRow(f"must be a list of document ids, but one {problem}") from None


def as_claims(value: Any) -> list[str]:
    claims = [item.get("text", item) if isinstance(item, dict) else item for item in as_list(value)]
    for number, claim in enumerate(claims, 1):
        if isinstance(claim, list) and list(map(type, claim)) == [str] * 3:
            claims[number - 1] = " ".join(claim)  # RefChecker's subject, predicate and object
        elif not isinstance(claim, str):
            raise BadRow(f"must be a list of texts, but item {number} is {kind_of(claim)}.")
    return claims


def as_turns(value: Any) -> list[JsonObject]:
    turns = as_list(value)
    for number, turn in enumerate(turns, 1):
        if not (
            isinstance(turn, dict)
            and turn.get("role") in ("user", "assistant", "system")
            and isinstance(turn.get("content"), str)
        ):
            raise BadRow(
                'must be a list of {"role": "user" or "assistant", "content": "..."}, '
                f"but item {number} is {as_json(turn):.60}."
            )
    return [{"role": t["role"], "content": t["content"]} for t in turns if t["role"] != "system"]


def as_contexts(value: Any, ids: Any = None) -> list[JsonObject]:
    """`ids` is RAGAS's `retrieved_context_ids`, which runs parallel to the contexts."""
    items, names = as_list(value), as_list(ids, split=True)
    if len(names) != len(items):
        names = [f"context-{number}" for number in range(1, len(items) + 1)]
    return [_context(item, name) for item, name in zip(items, names, strict=True)]


def _context(item: Any, name: Any) -> JsonObject:
    if isinstance(item, str):
        return {"id": str(name), "text": item}
    if not isinstance(item, dict):
        raise BadRow(f"must be a list of texts or of objects, but holds {kind_of(item)}.")
    context = dict(item)
    if fields := [field for field in _PASSAGE_FIELDS if isinstance(item.get(field), str)]:
        # FactReasoner leaves `text` empty where it fetched only a search engine's snippet.
        context["text"] = context.pop(next((f for f in fields if item[f].strip()), fields[0]))
    else:
        context["text"] = as_json(item)
    own_names = (item.get(field) for field in ("id", "_id", "doc_id"))
    context["id"] = str(next((own for own in own_names if own is not None), name))
    if (title := context.pop("title", None)) is not None:
        context["title"] = str(title)
    return context
