"""The citation markers in an answer: no part of its claims, but each names a source."""

import re
from collections.abc import Callable

from fr_hpc.text.markup import CODE, LINK, raised

# How an answer speaks of what it was given to read.
SOURCE = (
    r"(?:(?:the|this|these|all|both|your|our) )?"
    r"(?:(?:given|provided|above|news|first|second|third|available|retrieved|structured) ){0,3}"
    r"(?:passages?|articles?|texts?|contexts?|documents?|sources?|information|documentation|docs"
    r"|data|search results)"
    r"(?: \d+(?:(?:,? and|,| &) (?:passage )?\d+){0,9})?(?: (?:provided|given|above))?"
)
_KIND = r"(?:doc(?:ument)?|source|ref(?:erence)?|context|passage|chunk|cite|citation)s?"
_NUMBERS = r"\^?\d{1,3}(?: ?(?:[,;–&-]|,? and) ?(?:[a-z]+ ?)?\^?\d{1,3})*"
_FILE = r"[^\[\]()]*?\w\.(?:pdf|txt|md|rst|html?|docx?|pptx?|xlsx?|csv|jsonl?)\b[^\[\]()]{0,40}"
_NAMED = rf"(?:see |from |(?:as )?\w+ in )?(?:{_KIND}[ _:#-]*{_NUMBERS}|{_KIND}: ?[^\[\]()]+)"
_MARKER = re.compile(
    rf"(?: |(?<=[^\W\d]{{3}})|(?<=[\W\d])|^)\[\[?({_NUMBERS})\]\]?"
    rf"| ?\[({_NAMED}|{_FILE}|\^\w+)\]"
    rf"| ?\(({_NAMED}|(?:see |from |(?:as )?\w+ in )?{SOURCE}|(?:see )?{_FILE}(?=\)\W*$))\)"
    r"| ?【([^【】]+)】",
    re.IGNORECASE,
)
_OPENING = re.compile(r"[\[(【]")  # most sentences have none, and are spared the slow search
_MAY_NAME = re.compile(r"[\d.](?:(?<=\d)|[A-Za-z])")  # a number, or a file's ending
_IN_PROSE = re.compile(
    rf"\b(?:according to|per|based on|as \w+ in) ({_KIND} {_NUMBERS}|[\w/-]+\.[a-z]{{2,4}}\b)",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r" ?\[([^\[\]]{1,120})\](?=\W*$)")
_CLOSING_LINK = re.compile(rf" ?\({LINK.pattern}\)|(?<=[.!?]) ?{LINK.pattern}\W*$")
_NUMBERED = re.compile(rf"(?:see |from |(?:as )?\w+ in )?(?:{_KIND}[ _:#-]*)?({_NUMBERS})", re.I)
_LABEL = re.compile(rf"^(?:see |{_KIND}: ?|\d+(?::\d+)?†)", re.IGNORECASE)
_ENTRY = re.compile(r"^\W{0,3}(?:\[\^?(\d{1,3})\]:?|(\d{1,3})[.)]) +(\S.{0,200})")


def without_markers(words: str, written: str, is_source: Callable[[str], object]) -> str:
    """`words` are what the sentence `written` says, without its markup."""
    if _OPENING.search(written) or _OPENING.search(words):
        words = _without_brackets(words, written, is_source)
    words = " ".join(words.split())
    stop = words[-1] if words.endswith((".", "!", "?")) else ""
    return words.removesuffix(stop).rstrip(" ,") + stop


def _without_brackets(words: str, written: str, is_source: Callable[[str], object]) -> str:
    for link in _CLOSING_LINK.finditer(written):
        name = link[1] or link[2] or ""
        words = words.replace(f" ({name})", "") if link[1] else words.removesuffix(f" {name}")
    codes = " ".join(code[2] for code in CODE.finditer(written))

    def dropped(marker: re.Match[str]) -> str:
        return marker[0] if marker[0].strip() in codes else ""

    words = _MARKER.sub(dropped, words)
    return _BRACKETED.sub(lambda name: dropped(name) if is_source(name[1]) else name[0], words)


def cited_names(written: str) -> list[str]:
    """What a sentence may cite: numbers, and whatever else stands in brackets or in links."""
    written = raised(CODE.sub(" ", written) if "`" in written else written)
    markers = _MARKER.finditer(written) if _OPENING.search(written) else ()
    marked = [next(filter(None, marker.groups())) for marker in markers]
    marked += _IN_PROSE.findall(written) if _MAY_NAME.search(written) else ()
    marked += [name for name in re.findall(r"\[([^\[\]]{1,120})\]", written) if not name.isdigit()]
    marked += re.findall(r"\]\(([^()\s]+)\)", written)
    return list(dict.fromkeys(name for each in marked for name in _names(each)))


def listed_source(written: str) -> tuple[str, str] | None:
    """The number and the name in an entry of the answer's own list of sources."""
    entry = _ENTRY.match(written)
    return entry and (entry[1] or entry[2], entry[3])


def _names(marker: str) -> list[str]:
    if not (numbered := _NUMBERED.fullmatch(marker)):
        return [_LABEL.sub("", name.strip()) for name in marker.split(";")]
    numbers: list[int] = []
    for first, last in re.findall(r"(\d+)(?: ?[–-] ?(\d+))?", numbered[1]):
        numbers += range(int(first), min(int(last or first), int(first) + 20) + 1)
    # A source may itself be called "doc2".
    is_a_name = len(numbers) == 1 and marker[0].isalpha()
    return [marker] if is_a_name else list(map(str, numbers))
