"""Inline markup: taken off without changing what the words say."""

import html
import re

BULLET = re.compile(
    r"(?:>[ \t]*)*(?:[-*+•–◦▪●■]|(?:\*\*)?\(?\d{1,3}[.)]|\(?[a-z]\))[ \t]+|[•◦▪●■](?=\w)"
)
CODE = re.compile(r"(`{1,3})([^`]{1,300})\1")
TAG = re.compile(
    r"</?(?:a|abbr|b|big|blockquote|br|center|cite|code|dd|details|div|dl|dt|em|font|h[1-6]|hr|i"
    r"|img|kbd|li|mark|ol|p|pre|small|span|strong|sub|summary|sup|t[dhrt]|u|ul|answer)"
    r"(?:\s[^<>]{0,500})?/?>|<!--.{0,2000}?-->",
    re.IGNORECASE | re.DOTALL,
)
LINK = re.compile(r"!?\[([^\[\]]{0,300})\]\((?:[^()\s]|\([^()\s]*\)){1,500}(?: \"[^\"]*\")?\)")

_TICKS, _CROSSES = "✅✔✓☑🗸", "❌✗✘✖✕☒❎🚫⛔"
_HAS_MARKUP = re.compile(rf"[*_`<\[&~\\⁰¹²³⁴-⁹{_TICKS}{_CROSSES}×\0]")
_HEADING_MARK = re.compile(r"^(?:> ?)*#{1,6} +|^(?:> ?)+| +#+$")
_STRUCK = re.compile(r"~~[^~]{1,300}~~|<(del|s)>[^<]*</\1>")
_EMPHASIS = re.compile(r"(?<![\w*])(\*|_)(?=[^\s*_])([^*_]{1,300}?)(?<=\S)\1(?![\w*])")
_STRONG = re.compile(r"(?<![0-9])\*{2,3}|\*{2,3}(?![0-9])|(?<!\w)__(?=\S+ )|(?<=\W)__(?!\w)")
_ESCAPED = re.compile(r"\\([\\`*_{}\[\]()#+.!|$<>-])")
_ENTITY = re.compile(r"&#?\w+;")
_SUPERSCRIPT = re.compile(r"<sup>\s*([^<]{1,40}?)\s*</sup>|([⁻⁺]?[⁰¹²³⁴-⁹]+)", re.IGNORECASE)
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_BROKEN_WORD = re.compile(r"[-\u00ad](?<=[a-z]{2}.)\r?\n[ \t]*(?=[a-z]{2})")
_TICK = re.compile(rf"(?:[{_TICKS}]|:(?:white|heavy)_check_mark:)\ufe0f?")
_CROSS = re.compile(rf"(?:[{_CROSSES}]|:x:|^×$)\ufe0f?")


def plain(text: str) -> str:
    """The words of a heading, sentence or cell, on one line."""
    if "\n" in text:
        text = re.sub(r"\n[ \t]*>+", "\n", _BROKEN_WORD.sub("", text))
    text = " ".join(text.split())
    if text.startswith((">", "#")) or text.endswith("#"):
        text = _HEADING_MARK.sub("", text)
    if bullet := BULLET.match(text):
        text = text[bullet.end() :]
    return inline(text)


def inline(text: str) -> str:
    if not _HAS_MARKUP.search(text) and ":x:" not in text:
        return text if text.isascii() else " ".join(text.split())
    # Stars, underscores and angle brackets in code are part of what it says.
    codes: list[str] = []

    def set_aside(code: re.Match[str]) -> str:
        codes.append(code[2].strip())
        return f"\0{len(codes) - 1}\0"

    text = LINK.sub(_link_text, CODE.sub(set_aside, text.replace("\0", "")))
    text = TAG.sub(_gap, raised(_STRUCK.sub("", text)))
    text = _ESCAPED.sub(r"\1", _EMPHASIS.sub(r"\2", _STRONG.sub("", text)))
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).strip()
    if (cross := _CROSS.match(text)) and (rest := text[cross.end() :].strip(" .")):
        text = f"{rest}: no"
    elif (tick := _TICK.match(text)) and (rest := text[tick.end() :].strip()):
        text = rest
    text = _CROSS.sub(" no ", _TICK.sub(" yes ", text))
    return " ".join(re.sub(r"\0(\d+)\0", lambda code: codes[int(code[1])], text).split())


def raised(text: str) -> str:
    """Superscripts as 10^6, since tokenizers would read 106. After a word's end, one is a note."""

    def written(found: re.Match[str]) -> str:
        above = found[1] or found[2].translate(_LOWERED)
        if above.startswith("[") or above.isalpha():
            return above
        is_note = re.search(r"(?:[.,;:!?\"”]|[^\W\d]{3})$", text[: found.start()][-3:])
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


def _gap(tag: re.Match[str]) -> str:
    return " " if re.match(r"</?(?:br|p|div|li|t[dhr])\b", tag[0], re.IGNORECASE) else ""
