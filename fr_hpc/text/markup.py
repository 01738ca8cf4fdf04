"""Inline markup: taken off without changing what the words say."""

import html
import re
from collections.abc import Iterator

from fr_hpc.text.blocks import Span
from fr_hpc.text.english import word_set

# It stands for each character of erased text: white space that doesn't part a word.
ERASED = "\x1f"
INLINE_TAGS = word_set(
    """
    a abbr b big cite code del em font i img ins kbd mark s small span strike strong sub sup tt u
    """
)
_PARTING_TAGS = word_set(
    """
    answer blockquote br center dd details div dl dt h1 h2 h3 h4 h5 h6 hr li ol p pre summary td th
    tr ul
    """
)

BULLET = re.compile(
    r"(?:>[ \t]*)*(?:[-*+•–◦▪●■]|(?:\*\*)?\(?\d{1,3}[.)]|\(?[a-z]\))[ \t]+|[•◦▪●■](?=\w)"
)
CODE = re.compile(r"(`{1,3})([^`]{1,300})\1")
# Attributes have values, so "a<b and c>d" holds no tag. A strike that is left has no partner.
TAG = re.compile(
    rf"</?({'|'.join(sorted((INLINE_TAGS | _PARTING_TAGS) - {'s', 'del', 'strike'}))})"
    r"(?:\s(?:[a-z]+ ){0,2}\s{0,40}[\w:-]{1,40} ?=[^<>]{0,500}| open| )?/?>|<!--.{0,2000}?-->",
    re.IGNORECASE | re.DOTALL,
)
# A site's source may leave the address to a template, as in [text]({% page "name" %}).
LINK = re.compile(
    r"!?\[([^\[\]]{0,300})\]\((?:\{[{%][^{}()]{1,300}\}\}?+)?+(?:[^()\s]|\([^()\s]*\)){0,500}"
    r"(?: \"[^\"]*\")?(?<!\()\)"
)
# Sphinx's {ref}`text <target>`, its "(target)=" above a heading, and a template's {% tag %}.
_SITE_MARKUP = re.compile(
    r"\{[a-z]{2,12}\}`([^`<]{1,300}+)(?:<[^`]{1,300})?`|^\([\w-]{1,80}\)=$|(?<!\()\{%[^{}]{1,300}%\}"
)

_TICKS, _CROSSES = "✅✔✓☑🗸", "❌✗✘✖✕☒❎🚫⛔"
_SHORTCODES = {":white_check_mark:": "✅", ":heavy_check_mark:": "✅", ":x:": "❌"}
_HAS_MARKUP = re.compile(rf"[*_`<\[{{=&\\⁰¹²³⁴-⁹{_TICKS}{_CROSSES}×\0{ERASED}]")
# Before a number, ">" means "more than". Before a list's number it still quotes.
_QUOTE_MARKS = re.compile(r"(?:>(?![=≈]| ?[-−~$€£]?\.?\d++(?![.)] )) ?)*+")
_EMPHASIS = re.compile(
    r"(?<![\w*])(\*|_|__(?![a-z_]+__))(?=[^\s*_])([^*_]{1,300}?)(?<=\S)\1(?![\w*])"
)
# The first group is a power, as in 2**10, x**2 or 2 ** n.
_STRONG = re.compile(r"(\d\*\*\d|\b[a-z]\*\*\d|[\w)] \*\* (?=[\d(]|[a-z]\b))|\*{2,3}")
_ESCAPED = re.compile(r"\\([`*_{}\[\]()#+.!|$<>~-])")
_ENTITY = re.compile(r"&#?\w+;")
_SUPERSCRIPT = re.compile(r"<sup>([^<]{1,40})</sup>|([⁻⁺]?[⁰¹²³⁴-⁹]+)", re.IGNORECASE)
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_SQUARED = ("meter", "metre", "feet", "foot", "inch", "inche", "mile", "yard", "sec", "second")
_BROKEN_WORD = re.compile(r"[-\u00ad](?<=[a-z]{2}.)\r?\n[ \t]*(?=[a-z]{2})")


def plain(text: str) -> str:
    """The words of a heading, sentence or cell, on one line."""
    if "\n" in text:
        text = _BROKEN_WORD.sub("", text)
        # A wrapped quotation may go on with a number.
        if ">" in text and not _unquoted(text).startswith(">"):
            first, *rest = (line.lstrip() for line in text.split("\n"))
            text = " ".join([first, *(_unquoted(line.removeprefix("> ")) for line in rest)])
    text = one_line(text)
    if text.startswith((">", "#")):
        text = _unquoted(text)
        marks, _, title = text.partition(" ")
        if title and marks in "######":
            text = title.rstrip("#") if title.rstrip("#").endswith(" ") else title
    if bullet := BULLET.match(text):
        text = text[bullet.end() :]
    return inline(text.strip())


def one_line(text: str) -> str:
    return " ".join(text.replace(ERASED, "").split())


def inline(text: str) -> str:
    if not _HAS_MARKUP.search(text) and ":x:" not in text:
        return text if text.isascii() else " ".join(text.split())
    # In code and after a backslash, stars, underscores and angle brackets are part of the words.
    literals: list[str] = []

    def set_aside(words: str) -> str:
        literals.append(words)
        return f"\0{len(literals) - 1}\0"

    text = one_line(text).replace("\0", "")
    text = _SITE_MARKUP.sub(lambda role: f"`{role[1]}`" if role[1] else "", text)
    text = CODE.sub(lambda code: set_aside(code[2].strip()), text)
    text = LINK.sub(_link_text, _ESCAPED.sub(lambda mark: set_aside(mark[1]), text))
    text = TAG.sub(lambda tag: " " * ((tag[1] or "").lower() in _PARTING_TAGS), raised(text))
    text = _EMPHASIS.sub(r"\2", _STRONG.sub(r"\1", text) if "**" in text else text)
    if text.count("__") == 1:  # bold type that runs on into another sentence
        text = text.removeprefix("__") if text[2:3].isupper() else text.replace(".__", ".")
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).strip()
    pieces = _ticks_in_words(text).split("\0")
    pieces[1::2] = [literals[int(number)] for number in pieces[1::2]]
    return " ".join("".join(pieces).split())


def code_spans(text: str) -> Iterator[Span]:
    """Where marks are only shown: in backticks, and in a fence of a programming language."""
    opened, at = None, 0
    for line in text.split("\n"):
        mark = line.strip()
        if not mark.startswith("```") or "`" in mark.lstrip("`"):
            if opened is None and "`" in line:
                yield from (code.span() for code in CODE.finditer(text, at, at + len(line)))
        elif opened is not None:
            yield opened, at
            opened = None
        elif (language := mark.strip("` ")).isalnum() and language not in ("markdown", "md"):
            opened = at
        at += len(line) + 1


def raised(text: str) -> str:
    """Superscripts as 10^6, since tokenizers would read 106. After a word or year: a note."""

    def written(found: re.Match[str]) -> str:
        above = (found[1] or found[2].translate(_LOWERED)).strip()
        before = text[max(0, found.start() - 8) : found.start()]
        is_variable = len(above) == 1 and before[-1:].isdigit()
        if not above or above.startswith("[") or (above.isalpha() and not is_variable):
            return above
        if above[0] in "-−+" or (above in "23" and before.removesuffix("s").endswith(_SQUARED)):
            return f"^{above}"
        is_year = before[-4:].isdigit() and before[-4:-2] in ("18", "19", "20")
        is_word = len(before) > 2 and before[-3:].isalpha()
        is_note = is_year or is_word or before.endswith(tuple('.,;:!?"”'))
        return f"[{above}]" if is_note else f"^{above}"

    return text if text.isascii() and "<" not in text else _SUPERSCRIPT.sub(written, text)


def row_in_words(columns: list[str], cells: list[str]) -> str:
    """Each cell after the name of its column."""
    if len(cells) == 2 and not any(columns):
        return ": ".join(filter(None, cells))
    names = [*columns, *[""] * len(cells)]
    named = [f"{n}: {cell}" if n else cell for n, cell in zip(names, cells, strict=False) if cell]
    return "; ".join(dict.fromkeys(named))


def _link_text(link: re.Match[str]) -> str:
    return f"[{link[1]}]" if link[1].isdigit() and len(link[1]) < 4 else link[1]


def _unquoted(text: str) -> str:
    return _QUOTE_MARKS.sub("", text, count=1)


def _ticks_in_words(text: str) -> str:
    """A tick that opens the words is only a bullet, but a cross denies them."""
    for shortcode, mark in _SHORTCODES.items():
        text = text.replace(shortcode, mark)
    if text.isascii():
        return text
    rest = text[1:].lstrip("\ufe0f ")
    if text[0] in _CROSSES and rest.strip(" ."):
        text = f"{rest.strip(' .')}: no"
    elif text[0] in _TICKS and rest:
        text = rest
    for mark in _TICKS + _CROSSES:
        word = " yes " if mark in _TICKS else " no "
        text = text.replace(f"{mark}\ufe0f", mark).replace(mark, word)
    return "no" if text == "×" else text
