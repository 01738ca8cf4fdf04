"""Struck-out text, which a document shows but no longer says."""

import re
from collections import defaultdict
from collections.abc import Iterator

from fr_hpc.text.blocks import Span
from fr_hpc.text.markup import ERASED, INLINE_TAGS, code_spans

_ANY_TAG = re.compile(r"<(/?)([a-z][a-z0-9]*)(\s[^<>]*)?>", re.IGNORECASE)
_UNSEEN = re.compile(r"""line-through|display\s*:\s*['"]?none|\shidden\s*(?:=|$)""")
# A pair stays within its paragraph. In "~~5 to ~~10" both mean "about".
_TILDES = re.compile(r"~~(?<!~~~)(?:[^~\n]|~(?<!~~)(?!~)|\n(?![ \t\r]*\n))++(?! ?(?<= )~~\d)~~")


def without_struck(text: str) -> str:
    """The text at the same length and with the same layout, with its struck words erased."""
    return _erased(text, struck_spans(text))


def struck_spans(text: str) -> list[Span]:
    if not ("~~" in text or "line-through" in text or "</" in text):
        return []
    outside_code = _erased(text, list(code_spans(text)))
    tildes = [pair.span() for pair in _TILDES.finditer(outside_code)]
    return sorted([*tildes, *_struck_elements(outside_code)])


def _struck_elements(text: str) -> Iterator[Span]:
    """An element that never closes strikes nothing."""
    classes = _striking_classes(text)
    opened: dict[str, list[int | None]] = defaultdict(list)  # where each starts, if it strikes
    for tag in _ANY_TAG.finditer(text):
        name, attributes = tag[2].lower(), (tag[3] or "").lower()
        if not tag[1]:
            named = attributes.partition("class=")[2].replace("'", '"').lstrip('\\"').split('"')[0]
            is_styled = _UNSEEN.search(attributes) or not classes.isdisjoint(named.split())
            opened[name].append(
                tag.start() if is_styled or name in ("s", "strike", "del") else None
            )
        elif opened[name] and (start := opened[name].pop()) is not None:
            yield start, tag.end()


def _striking_classes(text: str) -> set[str]:
    """Those to which the page's style sheet gives a line."""
    sheets = (after.partition("</style")[0] for after in text.split("<style")[1:])
    rules = (rule.partition("{") for sheet in sheets for rule in sheet.partition(">")[2].split("}"))
    selectors = [
        each for chosen, _, style in rules if "line-through" in style for each in chosen.split(",")
    ]
    return {selector.partition(".")[2].strip().lower() for selector in selectors}


def _erased(text: str, spans: list[Span]) -> str:
    """Line ends, a table's bars and the tags of layout stay, so that cells keep their place."""
    kept, at = [], 0
    for start, end in spans:
        if end <= at:
            continue
        kept.append(text[at:start])
        at = max(at, start)
        for tag in _ANY_TAG.finditer(text, at, end):
            if tag[2].lower() not in INLINE_TAGS:
                kept += [_blank(text[at : tag.start()]), tag[0]]
                at = tag.end()
        kept.append(_blank(text[at:end]))
        at = end
    return "".join([*kept, text[at:]])


def _blank(words: str) -> str:
    return "".join([mark if mark in "\r\n|" else ERASED for mark in words])
