"""LaTeX source, by way of HTML: what it would print, with the file's own macros written out."""

import logging
import re
from html import escape
from typing import Any

from pylatexenc import latex2text, latexwalker
from pylatexenc.macrospec import EnvironmentSpec, MacroSpec

from fr_hpc.records.documents import latex_commands as known
from fr_hpc.records.documents.boxes import BOXES
from fr_hpc.records.documents.equations import before, grouped
from fr_hpc.records.documents.file import DocumentFile, LeftOut, Page
from fr_hpc.records.documents.html import read_html
from fr_hpc.records.documents.latex_conditions import true_branches

_INPUT_ENCODING = re.compile(rb"^[^%\n]*\\usepackage\[(\w+)\]\{inputenc\}", re.MULTILINE)
_PYTHON_ENCODINGS = {"ansinew": "cp1252", "applemac": "mac-roman"}
# What pylatexenc's parser doesn't know: text that isn't LaTeX, and arguments of other shapes.
_UNPARSED = re.compile(
    r"""
    \\begin\{(?P<code>verbatim|lstlisting|minted|Verbatim)\}[^\n]*+
        (?P<lines>.*?)(?:\\end\{(?P=code)\}|\Z)
    | (?P<hidden>\\begin\{comment\}.*?(?:\\end\{comment\}|\Z))
    | (?P<page_break>\\end(?:first)?head\b(?:(?!\\end\{).)*\\end(?:head|foot)\b)
    | (?P<address>\\(?:url|href)\{[^{}]*+\})
    | \\def\s*(?P<defined>\\[A-Za-z]+)(?P<parameters>(?:\#\d)*+)\s*(?=\{)
    | (?P<rule>\\cmidrule)\s*\(\w*\)
    | \\(?:verb|lstinline)(?P<literal>(?P<mark>[^\w\s{[])[^\n]*?(?P=mark))
    | \\. | (?P<comment>%[^\n]*+(?:\n[ \t]*+(?!\n))?)
    """,
    re.VERBOSE | re.DOTALL,
)
_DEFINITION = re.compile(
    rf"\\(?:{'|'.join(known.DEFINITIONS)})\*?\s*\{{?\\([A-Za-z]+)\}}?\s*(?:\[(\d)\]\s*(\[)?)?"
)
_PARAGRAPH_END = re.compile(r"\n[ \t]*\n")
_RULES = ("midrule", "hline")
_MOST_GROWTH = 20  # of a file by its macros, some of which may call themselves


def read(file: DocumentFile) -> Page:
    logging.getLogger("pylatexenc").setLevel(logging.CRITICAL)  # it tells of each flaw it passes
    named = (found := _INPUT_ENCODING.search(file.content())) and found[1].decode()
    declared = _PYTHON_ENCODINGS.get(named, named) if named and "utf" not in named else None
    source = _UNPARSED.sub(lambda piece: _parsable(piece, file.left_out), file.text(declared))
    source = true_branches(source, file.left_out)
    return read_html(_Writer(source, file.left_out).document(), file.left_out)


def _parsable(piece: re.Match[str], left_out: LeftOut) -> str:
    left_out.count("hidden passage", bool(piece["hidden"]))
    if piece["code"]:
        return rf"\begin{{verbatim}}{piece['lines']}\end{{verbatim}}"
    if piece["defined"]:
        return rf"\newcommand{{{piece['defined']}}}[{len(piece['parameters']) // 2}]"
    if piece["address"]:
        return re.sub(r"(?<!\\)([%&_#$])", r"\\\1", piece[0])
    if piece["literal"]:
        return rf"\verb{piece['literal']}"
    is_unprinted = piece["hidden"] or piece["comment"] or piece["page_break"]
    return "" if is_unprinted else piece["rule"] or piece[0]


class _Writer:
    def __init__(self, source: str, left_out: LeftOut) -> None:
        self._source, self._left_out = source, left_out
        self._macros: dict[str, tuple[str, str]] = {}  # each one's body and its optional argument
        self._expanding: list[str] = []
        self._room = _MOST_GROWTH * len(source) + 10_000
        self._symbols = latex2text.LatexNodes2Text(strict_latex_spaces=True)
        arguments = dict.fromkeys(known.DEFINITIONS, "*{[[{")
        for name, count, optional in _DEFINITION.findall(source):
            arguments[name] = optional + "{" * (int(count or 0) - len(optional))
        arguments |= {name: spec for name, (spec, _) in known.COMMANDS.items()}
        self._context = latexwalker.get_default_latex_context_db()
        self._context.add_context_category(
            "ours",
            [MacroSpec(name, spec) for name, spec in arguments.items()],
            [EnvironmentSpec(name, spec) for name, (spec, _) in known.ENVIRONMENTS.items()],
            prepend=True,
        )

    def document(self) -> str:
        """Of the preamble, only the definitions, the title and the authors count."""
        preamble, _, body = self._source.rpartition(r"\begin{document}")
        wanted = {*known.DEFINITIONS, *known.INCLUDES, "title", "author"}
        top = [node for node in self._parsed(preamble) if _macro(node) in wanted]
        return self._html(top) + self._html(self._parsed(body.partition(r"\end{document}")[0]))

    def _parsed(self, source: str) -> list[Any]:
        walker, nodes, at = latexwalker.LatexWalker(source, self._context), list[Any](), 0
        while at < len(source):  # a stray closing brace stops the parser
            found, start, length = walker.get_latex_nodes(at)
            nodes += found
            at = max(start + length, at + 1)
        return nodes

    def _html(self, nodes: list[Any]) -> str:
        parts = [""]
        neighbours = zip([None, *nodes], nodes, [*nodes[1:], None], strict=False)
        for previous, node, following in neighbours:
            is_group = isinstance(node, latexwalker.LatexGroupNode)
            html = self._node(node, following)
            if parts[-1].endswith(("^", "_")) and (is_group or html == "∘"):
                html = grouped(html) if html != "∘" else "°"
                parts[-1] = parts[-1].removesuffix("^" * (html == "°"))
            elif _macro(node).endswith("frac") or _macro(previous).endswith("frac"):
                parts[-1] = before(parts[-1], html.lstrip() if _macro(previous) else html)
            elif "cite" in _macro(node) and not html:
                parts[-1] = parts[-1].rstrip(" ")
            parts.append(html)
        return "".join(parts)

    def _node(self, node: Any, following: Any = None) -> str:
        match node:
            case latexwalker.LatexCharsNode():
                return _PARAGRAPH_END.sub("<p>", escape(node.chars, quote=False))
            case latexwalker.LatexGroupNode() | latexwalker.LatexMathNode():
                return self._html(node.nodelist)
            case latexwalker.LatexEnvironmentNode():
                return self._environment(node)
            case latexwalker.LatexMacroNode():
                return self._command(node, following)
            case latexwalker.LatexSpecialsNode():
                return " " if node.specials_chars in "~&" else self._symbols.node_to_text(node)
        return ""

    def _command(self, node: Any, following: Any) -> str:
        name, arguments = node.macroname, _arguments(node)
        space = " " * bool(node.macro_post_space and not any(arguments))
        if name in known.DEFINITIONS:
            if len(arguments) == 5 and (defined := _inside(arguments[1]).strip()):
                self._macros[defined.lstrip("\\")] = _inside(arguments[4]), _inside(arguments[3])
            return ""
        if name == "verb":
            return f"<code>{escape(getattr(node.nodeargd, 'verbatim_text', ''))}</code>"
        if name in known.COMMANDS:
            return self._known(name, arguments) + space
        if name in self._macros and name not in self._expanding:
            return self._expanded(name, arguments) + space
        if name in known.UNITS and not arguments:
            return known.UNITS[name]
        if name in ("\\", ",", ";", ":", " ", "\n"):
            return "; " if name == "\\" and node.parsing_state.in_math_mode else " "
        texts = "".join(map(self._node, arguments))
        if spec := self._symbols.latex_context.get_macro_spec(name):
            is_symbol = spec.simplify_repl or spec.discard
            space *= node.parsing_state.in_math_mode
            return escape(self._symbols.node_to_text(node)) + space if is_symbol else texts
        # One that another file defines may stand for a figure, so it must not vanish.
        is_wrapper = arguments or (getattr(following, "nodelist", None) and not space)
        return texts if is_wrapper or not name.isalpha() else f"\\{name}{space}"

    def _known(self, name: str, arguments: list[Any]) -> str:
        spec, form = known.COMMANDS[name]
        arguments = arguments + [None] * (len(spec) - len(arguments))
        if name in known.INCLUDES:
            self._left_out.name("the files that it includes", _inside(arguments[-1]))
        if name == "ding":
            return known.DINGBATS.get(_inside(arguments[0]), "")
        if name.endswith("frac"):
            return "/".join(grouped(self._node(argument)) for argument in arguments)
        if name == "sqrt":
            degree, term = (grouped(self._node(argument)) for argument in arguments)
            return f"{term}^(1/{degree})" if degree else f"√{term}"
        if name == "item":
            if (label := self._node(arguments[0]).strip()) in BOXES:
                return f"<li>{label} "
            return f"<li>{label.rstrip(':.')}: " if re.search(r"\w\w", label) else "<li>"
        return re.sub(r"\{(\d)\}", lambda slot: self._node(arguments[int(slot[1])]), form)

    def _expanded(self, name: str, arguments: list[Any]) -> str:
        body, default = self._macros[name]
        given = [default if argument is None else _inside(argument) for argument in arguments]
        source = re.sub(r"#([1-9])", lambda slot: "".join(given[int(slot[1]) - 1 :][:1]), body)
        self._room -= len(source) + 1
        if self._room < 0:
            raise ValueError(f"the macro \\{name} grows without end")
        # It may stand in its own argument, but not in its own body.
        self._expanding.append(name if re.search(rf"\\{name}\b", body) else "")
        html = self._html(self._parsed(source))
        self._expanding.pop()
        return html

    def _environment(self, node: Any) -> str:
        name = node.environmentname
        if name in known.UNPRINTED:
            return ""
        if name == "verbatim":
            return f"<pre>{escape(getattr(node.nodeargd, 'verbatim_text', ''))}</pre>"
        if name in known.TABLES:
            return self._table(node.nodelist)
        if name == "frame" and node.nodelist and node.nodelist[0].latex_verbatim()[0] == "{":
            return f"<h3>{self._node(node.nodelist[0])}</h3>{self._html(node.nodelist[1:])}"
        form = known.ENVIRONMENTS.get(name, ("", "<div>{}</div>"))[1]
        return form.format(self._html(node.nodelist))

    def _table(self, nodes: list[Any]) -> str:
        rows: list[list[list[Any]]] = [[[]]]
        for node in nodes:
            if _macro(node) in ("\\", "tabularnewline"):
                rows.append([[]])
            elif getattr(node, "specials_chars", "") == "&":
                rows[-1].append([])
            else:
                rows[-1][-1].append(node)
        if all(len(row) == 1 for row in rows):  # people break a cell's lines this way
            return " ".join(self._html(row[0]) for row in rows)
        # The header ends at the first rule, unless that is far down, above the totals.
        ruled = (n for n, row in enumerate(rows[:4]) if n and set(map(_macro, row[0])) & {*_RULES})
        depth = next((n for n in ruled if n < len(rows) - 2), 0)
        html, covered = [], set()
        for number, row in enumerate(rows):
            column, tag = 0, "th" if number < depth else "td"
            html.append("<tr>")
            for cell in row:
                down, across = _span(cell, "multirow", 1), _span(cell, "multicolumn", 0)
                if (number, column) not in covered:
                    words = self._html(cell).replace("<p>", " ")
                    html.append(f"<{tag} rowspan={down} colspan={across}>{words}")
                    covered |= {(number + n, column) for n in range(min(down, len(rows)))}
                column += across
        return f"<table>{''.join(html)}</table>"


def _span(cell: list[Any], command: str, argument: int) -> int:
    for node in cell:
        if _macro(node) == command and len(arguments := _arguments(node)) > argument:
            count = _inside(arguments[argument]).strip()
            return max(1, int(count)) if count.isdecimal() else 1
    return 1


def _macro(node: Any) -> str:
    return getattr(node, "macroname", "")


def _arguments(node: Any) -> list[Any]:
    return list(node.nodeargd.argnlist) if node.nodeargd else []


def _inside(argument: Any) -> str:
    """The source of an argument, without its braces."""
    source = "" if argument is None else str(argument.latex_verbatim())
    return source[1:-1] if isinstance(argument, latexwalker.LatexGroupNode) else source
