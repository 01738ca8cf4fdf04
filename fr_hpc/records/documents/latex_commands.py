"""What LaTeX's commands and environments become in HTML, where pylatexenc's text won't do.

Each has its arguments, as pylatexenc writes them, and a form with their numbers.
"""

from fr_hpc.text.english import word_set


def _each(names: str, arguments: str, form: str = "") -> dict[str, tuple[str, str]]:
    return dict.fromkeys(names.split(), (arguments, form))


_SIGNS = {"euro": "€", "pounds": "£", "S": "§", "textless": "&lt;", "textgreater": "&gt;"}
COMMANDS = {
    **_each("title", "[{", "<h1>{1}</h1>"),
    **_each("part chapter", "*[{", "<h1>{2}</h1>"),
    **_each("section", "*[{", "<h2>{2}</h2>"),
    **_each("subsection frametitle", "*[{", "<h3>{2}</h3>"),
    **_each("subsubsection", "*[{", "<h4>{2}</h4>"),
    **_each("paragraph subparagraph", "*[{", "<h5>{2}</h5>"),
    **_each("author", "[{", "<p>Authors: {1}</p>"),
    **_each("caption", "*[{", "<p>{2}</p>"),
    **_each("footnote footnotetext thanks", "[{", " ({1})"),
    **_each("cite citep parencite autocite footcite citeyearpar", "*[[{"),
    **_each("citet citeauthor citealt citealp textcite", "*[[{", "{3}"),
    **_each("ref eqref autoref cref Cref pageref", "*{", "[{1}]"),
    **_each("sout st xout cancel", "{", "<s>{0}</s>"),
    **_each("deleted", "[{", "<s>{1}</s>"),
    **_each("replaced", "[{{", "{1}<s>{2}</s>"),
    **_each("phantom hphantom vphantom", "{"),
    **_each("textsuperscript", "{", "<sup>{0}</sup>"),
    **_each("tnote", "{", " [{0}]"),
    **_each("url mbox texttt textsf textup textmd textnormal ensuremath operatorname", "{", "{0}"),
    **_each("mathrm mathbf mathit mathsf mathtt mathcal mathbb boldsymbol bm", "{", "{0}"),
    **_each("added makecell thead shortstack num ang", "[{", "{1}"),
    **_each("href hypertarget hyperlink", "{{", "{1}"),
    **_each("texorpdfstring", "{{", "{0}"),
    **_each("textcolor colorbox rotatebox scalebox parbox raisebox", "[{{", "{2}"),
    **_each("resizebox", "*{{{", "{3}"),
    **_each("multicolumn", "{{{", "{2}"),
    **_each("multirow", "[{[{[{", "{5}"),
    **_each("si unit", "[{", "{1}"),
    **_each("SI qty", "[{{", "{1} {2}"),
    **_each("numrange", "[{{", "{1} to {2}"),
    **_each("SIrange qtyrange", "[{{{", "{1} to {2} {3}"),
    **_each("frac dfrac tfrac nicefrac sfrac", "{{"),
    **_each("sqrt", "[{"),
    **_each("binom", "{{", "({0}; {1})"),
    **_each("pmod", "{", " (mod {0})"),
    **_each("item", "["),
    **_each("square Box Square", "", "□"),
    **_each("boxtimes XBox CheckedBox", "", "☑"),
    **_each("par", "", "<p>"),
    **_each("and And AND", "", ", "),
    **_each("newline linebreak hfill quad qquad tiny scriptsize footnotesize", "", " "),
    **_each("checkmark cmark", "", "✓"),
    **_each("xmark", "", "✗"),
    **_each("ding", "{"),
    **{name: ("", sign) for name, sign in _SIGNS.items()},
    **_each("LaTeX", "", "LaTeX"),
    **_each("label index todo bibliography bibliographystyle graphicspath nocite", "[{"),
    **_each("includegraphics color rowcolor cellcolor captionsetup cline pagestyle", "*[{"),
    **_each("thispagestyle vspace hspace noalign input include subfile", "*[{"),
    **_each("setlength addtolength setcounter fontsize rule", "[{{"),
    **_each("usepackage documentclass hypersetup selectlanguage date", "[{"),
    **_each("addcontentsline specialrule definecolor", "{{{"),
    **_each("newenvironment renewenvironment", "*{[[{{"),
    **_each("DeclareMathOperator newtheorem", "*{{"),
    **_each("toprule midrule bottomrule addlinespace printbibliography pagebreak", "["),
    **_each("cmidrule", "[{"),
    **_each(
        """
        hline centering noindent indent maketitle tableofcontents listoffigures listoftables
        appendix newpage clearpage cleardoublepage smallskip medskip bigskip vfill raggedright
        raggedleft small normalsize large Large LARGE huge Huge bf it
        em rm tt sc sf sl bfseries itshape ttfamily rmfamily sffamily scshape normalfont selectfont
        protect relax xspace sloppy nonumber notag displaystyle textstyle limits left right big Big
        bigg Bigg bigl bigr Bigl Bigr endhead endfirsthead endfoot endlastfoot fi today pause
        arraybackslash tabularnewline makeatletter makeatother onecolumn twocolumn FloatBarrier
        """,
        "",
    ),
}
DEFINITIONS = word_set("newcommand renewcommand providecommand DeclareRobustCommand")
INCLUDES = word_set("input include subfile")
DINGBATS = {"51": "✓", "52": "✓", "55": "✗", "56": "✗"}

_TABLES = {
    **_each("tabular longtable supertabular", "[{"),
    **_each("tabular* tabularx tabulary", "{[{"),
}
TABLES = frozenset(_TABLES)
UNPRINTED = word_set("thebibliography tikzpicture picture filecontents filecontents*")
ENVIRONMENTS = {
    **_TABLES,
    **_each("abstract", "", "<h2>Abstract</h2>{}"),
    **_each("itemize compactitem", "[", "<ul>{}</ul>"),
    **_each("enumerate compactenum", "[", "<ol>{}</ol>"),
    **_each("description", "[", "<dl>{}</dl>"),
    **_each("equation equation* align align* gather gather* eqnarray eqnarray*", "", " {} "),
    **_each("cases aligned split matrix pmatrix bmatrix", "", "({})"),
    **_each("minipage subfigure subtable multicols adjustbox", "[{", "<div>{}</div>"),
    **_each("wrapfigure wraptable", "[{[{", "<div>{}</div>"),
    **_each("table table* figure figure* sidewaystable frame Highlighting", "[", "<div>{}</div>"),
}

# The units of siunitx.
UNITS = dict(
    pair.split("=")
    for pair in """
    nano=n micro=µ milli=m centi=c deci=d hecto=h kilo=k mega=M giga=G tera=T metre=m meter=m
    gram=g kilogram=kg second=s minute=min hour=h day=d litre=L liter=L mole=mol kelvin=K
    celsius=°C degreeCelsius=°C degree=° percent=% watt=W joule=J volt=V ampere=A ohm=Ω hertz=Hz
    newton=N pascal=Pa bar=bar byte=B electronvolt=eV hectare=ha tonne=t per=/ squared=^2 cubed=^3
    """.split()  # noqa: SIM905
)
