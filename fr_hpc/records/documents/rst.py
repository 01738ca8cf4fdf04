"""reStructuredText, by way of HTML. A directive or a term heads its body."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

from docutils import nodes
from docutils.core import publish_doctree
from docutils.parsers.rst import Directive, directives

from fr_hpc.records.documents.file import DocumentFile, LeftOut, Page
from fr_hpc.records.documents.html import read_html
from fr_hpc.text.english import word_set

_SETTINGS = {
    "_disable_config": True,
    "file_insertion_enabled": False,
    "raw_enabled": False,
    "doctitle_xform": False,
    "docinfo_xform": False,
    "report_level": 5,
    "halt_level": 5,
    "line_length_limit": 10**7,
}
_BUILT_IN = word_set("table list-table csv-table replace unicode role default-role")
_CODE = word_set(
    "code code-block sourcecode doctest testcode testoutput ipython math parsed-literal plot"
)
_NO_CONTENT = word_set(
    """
    toctree contents index image meta raw highlight currentmodule sectnum tabularcolumns title
    graphviz testsetup testcleanup cssclass rst-class default-domain
    """
)
_ONLY_WRAP = word_set("container only compound figure tabs tab-set grid hlist glossary module")
_IN_WORDS = {
    "versionadded": "Added in version",
    "versionchanged": "Changed in version",
    "versionremoved": "Removed in version",
    "deprecated": "Deprecated since version",
}
_ASIDES = word_set("attention caution danger error hint important note seealso tip todo warning")
_STRIKES = word_set("strike strikethrough del deleted")
_LAYOUT_OPTIONS = word_set("class name noindex no-index align width height scale figclass sync")
_DIRECTIVE = re.compile(r"\.\. +(?:\|[^|\n]+\| +)?([\w:.+-]+?) ?::")
_OPTION = re.compile(r":([\w -]+):(?: +(.*))?")
_ROLE = re.compile(r"(?::([\w:.+-]+):)?`[~!]?(.*?)(?:\s*<[^<>]*>)?`.*", re.DOTALL)
_TAGS = {
    **dict.fromkeys(("paragraph", "caption", "line", "attribution"), "p"),
    **dict.fromkeys(("definition_list", "option_list"), "dl"),
    **dict.fromkeys(("term", "option_group"), "dt"),
    **dict.fromkeys(("definition", "description"), "dd"),
    **dict.fromkeys(("literal_block", "doctest_block"), "pre"),
    **dict.fromkeys(("bullet_list", "field_list"), "ul"),
    **dict.fromkeys(("footnote", "citation", "block_quote", "container"), "div"),
    **{name: name for name in ("table", "thead", "tbody")},
    "enumerated_list": "ol",
    "list_item": "li",
    "row": "tr",
    "literal": "code",
    "superscript": "sup",
}
_LONGEST_TERM = 200


def read(file: DocumentFile) -> Page:
    text = file.text()
    with _any_directive({name.lower() for name in _DIRECTIVE.findall(text)} - _BUILT_IN):
        document = publish_doctree(text, settings_overrides=_SETTINGS)
    return read_html(_html(document, 0, file.left_out), file.left_out)


@contextmanager
def _any_directive(names: set[str]) -> Iterator[None]:
    """docutils knows none of Sphinx's, and has only one table of them for the whole program."""
    before = directives._directives
    directives._directives = before | dict.fromkeys(names, _AnyDirective)
    try:
        yield
    finally:
        directives._directives = before


class _AnyDirective(Directive):  # type: ignore[misc]
    has_content = True

    def run(self) -> list[Any]:
        name, lines = self.name.lower().rpartition(":")[2], list(self.content)
        # The lines before the first blank one are its arguments and options.
        top = [line.strip() for line in self.block_text.partition("::")[2].split("\n")]
        top = [line for line in top[: [*top, ""].index("", 1)] if line]
        body = self.content[len(top) :]
        if name in _NO_CONTENT:
            return []
        if name in _CODE:
            code = "\n".join(lines if name == "math" or not any(body) else body)
            return [nodes.literal_block("", code.strip("\n"))]
        if name in ("include", "literalinclude"):
            return [nodes.comment(included="".join(top[:1]))]
        first = next((n for n, line in enumerate(top) if _OPTION.fullmatch(line)), len(top))
        term, opening = _term(name, top[:first])
        options = [_OPTION.fullmatch(line) for line in top[first:]]
        facts = [f"{o[1]}: {o[2]}." for o in options if o and o[2] and o[1] not in _LAYOUT_OPTIONS]
        definition = nodes.definition()
        for words in filter(None, [opening, *facts]):
            definition += nodes.paragraph("", "", *self.state.inline_text(words, self.lineno)[0])
        self.state.nested_parse(body, self.content_offset + len(top), definition)
        if name in _ONLY_WRAP:
            return list(definition.children)
        if not definition.children:
            return [nodes.paragraph("", term)]
        return [nodes.definition_list("", nodes.term("", term), definition)]


def _term(name: str, lines: list[str]) -> tuple[str, str]:
    """What heads a directive's body, and the words after its name that belong to the body."""
    argument = " ".join(lines)
    if name in _IN_WORDS:
        version, _, rest = argument.partition(" ")
        return f"{_IN_WORDS[name]} {version}", rest
    if name in _ASIDES or not argument:
        return name.capitalize().replace("Seealso", "See also"), argument
    if len(lines) > 1 and lines[1][0].isupper() and "(" not in lines[1].split()[0]:
        return lines[0], "\n".join(lines[1:])  # its author left out the blank line
    if len(argument) > _LONGEST_TERM:
        return argument.partition("(")[0][:_LONGEST_TERM], argument
    return argument, ""


def _html(node: Any, depth: int, left_out: LeftOut) -> str:
    if isinstance(node, nodes.Text):
        return escape(node.astext())
    name = node.tagname
    if node.get("included"):
        left_out.name("the files that it includes", node["included"])
    if name in ("comment", "substitution_definition") or "system-messages" in node["classes"]:
        return ""
    if name == "system_message":  # it quotes what docutils couldn't parse
        return "".join(_html(part, depth, left_out) for part in node.findall(nodes.literal_block))
    if name == "problematic" and (role := _ROLE.fullmatch(node.astext())):
        return escape(role[2]) if role[1] not in _STRIKES else f"<s>{escape(role[2])}</s>"
    parts = [_html(child, depth + (name == "section"), left_out) for child in node.children]
    inner = (", " if name == "option_group" else "").join(parts)
    if name == "title":
        tag = "caption" if node.parent.tagname == "table" else f"h{min(depth, 6)}"
    elif name == "entry":
        rows, columns = (node.get(more, 0) + 1 for more in ("morerows", "morecols"))
        return f"<td rowspan={rows} colspan={columns}>{inner}</td>"
    elif name == "field":
        return f"<li>{parts[0]}: {parts[1].replace('<p>', '', 1).replace('</p>', '', 1)}</li>"
    elif name in ("footnote_reference", "citation_reference", "label"):
        return f"[{inner}]"
    elif name in ("classifier", "option_argument"):
        return f" {inner}"
    else:
        tag = "s" if _STRIKES.intersection(node["classes"]) else _TAGS.get(name, "")
    return f"<{tag}>{inner}</{tag}>" if tag else inner
