"""MDX as Markdown, line for line: its program is taken out, and a component heads its body."""

import re
from collections.abc import Iterator

from fr_hpc.records.documents.file import DocumentFile, Page
from fr_hpc.records.documents.markdown import as_page

_BRACES = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}"
# Code, and what isn't shown: a program, a comment, a heading's id, the end of a note, a tag.
_PIECE = re.compile(
    rf"""
    (?P<code>^[ \t]*(?P<fence>`{{3,}}+|~{{3,}}+).*?(?:^[ \t]*(?P=fence)|\Z)|`[^`\n]++`)
    | (?P<program>^(?:import\s(?=[{{*'"]|[\w, ]+(?:\{{|from\s['"]))
                   |export\s(?=const|let|var|default|function|async|class|[{{*]))
        (?:{_BRACES}|[^\n]|\n(?![ \t]*\n))*+)
    | (?P<comment>\{{\s*/\*.*?(?:\*/\s*\}}|\Z))
    | \ \{{\#[\w-]+\}}$ | ^[ \t]*:{{3,}}$
    | <(?P<close>/)?(?P<name>[A-Z][\w.]*+)
        (?P<attributes>(?:"[^"]*+"|'[^']*+'|{_BRACES}|[^<>"'{{}}])*+)>
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""(\w+)=(?:\{?["']([^"']*)["']|\{([\d.-]+|true|false)\})""")
_NAMING = ("label", "title", "name", "path", "query", "body", "header", "summary", "value")
_FACTS = ("type", "default", "description")


def read(file: DocumentFile) -> Page:
    pieces = _pieces(file.text(), file)
    return as_page("".join(text.replace("\n", "\n" + "  " * depth) for text, depth in pieces), file)


def _pieces(text: str, file: DocumentFile) -> Iterator[tuple[str, int]]:
    """Each with the number of named components around it, under whose items it is indented."""
    opened: list[bool] = []  # whether each is named
    at = depth = 0
    for piece in _PIECE.finditer(text):
        yield text[at : piece.start()], depth
        at, line_ends = piece.end(), "\n" * piece[0].count("\n")
        if piece["code"]:
            yield piece[0], depth
            continue
        file.left_out.count("hidden passage", bool(piece["comment"]))
        label = ""
        if piece["close"]:
            depth -= bool(opened) and opened.pop()
        elif piece["name"]:
            label, is_empty = _label(piece["attributes"]), piece["attributes"].endswith("/")
            opens_line = (
                not text[max(0, piece.start() - 40) : piece.start()].split("\n")[-1].strip()
            )
            is_item = bool(label) and opens_line and not is_empty
            label = f"- {label}: " if is_item else label
            opened += [is_item] * (not is_empty)
            depth += is_item
        yield label + line_ends, depth
    yield text[at:], depth


def _label(attributes: str) -> str:
    values = {key: text or literal for key, text, literal in _ATTRIBUTE.findall(attributes)}
    name = next(filter(None, map(values.get, _NAMING)), "")
    facts = ", ".join(f"{key} {values[key]}" for key in _FACTS if key in values)
    return " ".join((f"{name} ({facts})" if name and facts else name).split())
