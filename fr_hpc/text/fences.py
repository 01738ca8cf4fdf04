"""What a Markdown fence holds: prose, a record, or code."""

import re
from typing import Literal

from fr_hpc.text.english import word_set
from fr_hpc.text.markup import BULLET

Content = Literal["prose", "yaml", "json", "code"]

_PROSE = {"markdown", "md", "gfm", "mdx", "prose", "quote", "answer"}
_PLAIN = {"", "text", "txt", "plain", "plaintext", "none", "output"}
# MyST's other directives, such as {note} and {warning}, hold prose.
_CODE_DIRECTIVES = word_set(
    """
    code code-block code-cell sourcecode literalinclude include toctree math raw eval-rst mermaid
    graphviz image contents csv-table r python bash sh julia sql
    """
)
_CODE_SIGN = re.compile(r"[={}\\]|;$|\w\(|(?:^| )--?[A-Za-z]|^[$%/<]|::|[^\s.:] {3}|\t")


def content(label: str, lines: list[str]) -> Content:
    """`label` follows the opening marks. "json" is a guess, which only reading it can confirm."""
    language = "".join(label.lower().split()[:1])
    if language.startswith("{"):
        name = language.strip("{},")
        return "code" if name in _CODE_DIRECTIVES or name.startswith(".") else "prose"
    if language in ("yaml", "yml"):
        return "yaml"
    written = [line for line in map(str.strip, lines) if line]
    if language.startswith("json") or (language in _PLAIN and _is_bracketed(written)):
        return "json"
    is_prose = language in _PROSE or (language in _PLAIN and _read_as_sentences(written))
    return "prose" if is_prose else "code"


def _is_bracketed(lines: list[str]) -> bool:
    return bool(lines) and lines[0][0] in "{[" and lines[-1][-1] in "}]" and '"' in "".join(lines)


def _read_as_sentences(lines: list[str]) -> bool:
    """Whether most of it does. A line after "#" may be a heading or a comment: no sign."""
    lead, is_wrapped = 0, False
    for line in (line for line in lines if line[0] != "#"):
        is_prose = not _CODE_SIGN.search(line) and (is_wrapped or _opens_prose(line))
        lead += len(line) if is_prose else -len(line)
        is_wrapped = is_prose and len(line) > 40 and line[-1] not in ".:"
    return lead > 0


def _opens_prose(line: str) -> bool:
    if BULLET.match(line) or line.endswith(("。", "！")) or (line[0] == "|" == line[-1]):
        return True
    first, *rest = line.lstrip('*>"“ ').split() or [""]
    has_stop = line[-1] in ".!?" and line[-2:-1] not in " ./"
    # A command starts in lower case, and a query in capitals.
    is_capitalised = first[:1].isupper() and (len(first) == 1 or not first.isupper())
    if has_stop:
        return len(rest) > 1 or is_capitalised
    if first.isdigit() or (first.endswith(":") and is_capitalised):
        return bool(rest)
    has_verb = not {"is", "are", "was", "were", "has"}.isdisjoint(rest) and line[-1] != ":"
    return len(rest) > 1 and (is_capitalised or has_verb)
