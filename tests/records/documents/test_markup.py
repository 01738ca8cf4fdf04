"""reStructuredText, LaTeX, JATS, e-mail, notebooks and MDX."""

import json
from email.message import EmailMessage

import pytest
from docutils.parsers.rst import directives

from fr_hpc.errors import InputError

RST = """\
Spooler
=======

.. |top| replace:: 9

.. py:data:: RETRIES
   :type: int
   :noindex:

   How often :func:`~spool.send` tries.

   Default: ``4``

.. class:: Queue(size)

   .. method:: clear()

      It drops |top| jobs.

.. note:: Jobs are sealed
   with a key.

.. deprecated:: 2.1 Use :ref:`the pool <pool>`.

.. The old limit was 7.

Timeout
   It is 30 s.

It ends here.

.. list-table::
   :header-rows: 1

   * - Name
     - Default
   * - size
     - 5

.. code-block:: python
   :caption: Start

   start(workers=3)

.. include:: other.rst
"""


def test_rst_directives_and_terms_head_their_bodies_and_nothing_else(read):
    before = dict(directives._directives)
    page = read("a.rst", RST)
    assert [
        unit.removeprefix("Spooler").strip(":. ") for unit in page.units if unit[-1] != ":"
    ] == [
        "",
        "RETRIES: type: int",
        "RETRIES: How often spool.send tries",
        "RETRIES: Default: 4",
        "Queue(size). clear(): It drops 9 jobs",
        "Note: Jobs are sealed with a key",
        "Deprecated since version 2.1: Use the pool",
        "Timeout: It is 30 s",
        "It ends here",
        "Name: size; Default: 5",
        "start(workers=3)",
    ]
    assert (page.title, page.position("Timeout")) == ("Spooler", "")
    assert "other.rst" in page.notes and directives._directives == before


def test_rst_with_no_blank_line_after_a_directive(read):
    assert read("a.rst", ".. data:: SIZE\n   Default: 7\n").units[-1] == "SIZE: Default: 7."


LATEX = {
    r"We took 30~cm, 5\% of it. % It was 9." "\nNext.": "We took 30 cm, 5% of it. Next.",
    r"\newcommand{\n}{48}\def\of#1{#1 ponds}\of{\n{}} and \other.": r"48 ponds and \other.",
    r"\newcommand\pct[2][\%]{#2#1}\pct{\pct[x]{4}}": "4x%",
    r"It is \sout{80} 95\iffalse 7\fi\begin{comment}6\end{comment}.": "It is 95.",
    r"At $20^\circ$C, $3\times10^{-4}$ or $1\frac{1}{2}$~\cite{a}.": "At 20°C, 3×10^-4 or 1 1/2.",
    r"\SI{30}{\milli\gram\per\litre} in Z\"urich\footnote{In May.}": "30 mg/L in Zürich (In May.)",
    r"See \url{http://a.b/c%20d} and \verb|5%| now": "See http://a.b/c%20d and `5%` now",
    r"Not:\begin{itemize}\item dogs \item[Cats] few\end{itemize}": "Not:\n\n- dogs\n- Cats: few",
    r"\begin{frame}{Aim} At 20\textdegree C\end{frame}": "### Aim\n\nAt 20°C",
    r"\newif\ifdraft \newif\iflong \longtrue \ifdraft 99\else 91\fi, \iflong 7\else 8\fi": "91, 7",
    r"It is \iffalse 1 \ifx\a\b 2 \fi 3 \fi 4\if0 5\fi \let\ifold\iffalse now": "It is 4 now",
    r"$\sqrt[3]{27}+\frac{a}{b}c+x_{i+1}+\binom{4}{2}$": "27^(1/3)+(a/b)c+x_(i+1)+(4; 2)",
    r"\hypertarget{k}{81.0\tiny{0.3}} \lstinline|5%| on": "81.0 0.3 `5%` on",
    r"\begin{itemize}\item[$\square$] Piano\item[$\boxtimes$] Harp\end{itemize}": (
        "- Piano: no\n- Harp: yes"
    ),
    r"""\begin{longtable}{ll}Name & Age\\ \endfirsthead Name & Age\\ \endhead
    \multicolumn{2}{r}{Continued}\\ \endfoot Ann & 4\\ \end{longtable}""": (
        "| Name | Age |\n| --- | --- |\n| Ann | 4 |"
    ),
    r"One} two {three": "One two three",
    "\\begin{lstlisting}[x]\na % b\n\\end{lstlisting}": "```\na % b\n```",
    r"\documentclass{x}\title{Ponds}\foo{y}\begin{document}\section*{Aim}Go.\end{document}z": (
        "# Ponds\n\n## Aim\n\nGo."
    ),
    r"""\begin{table}[h]\begin{tabular}{lrr}\toprule
    \multirow{2}{*}{Site} & \multicolumn{2}{c}{2024} \\ \cmidrule(lr){2-3} & May & June \\ \midrule
    \multirow{2}{*}{R\&D} & 1 & \textbf{2} \\ & 3 & 4 \\ \bottomrule\end{tabular}\end{table}""": (
        "| Site | 2024 May | 2024 June |\n| --- | --- | --- |\n| R&D | 1 | 2 |\n| R&D | 3 | 4 |"
    ),
}


@pytest.mark.parametrize("source", LATEX, ids=range(len(LATEX)))
def test_latex_reads_as_it_prints(read, source):
    assert read("a.tex", source).text == LATEX[source]


def test_latex_declares_its_encoding_and_names_what_it_includes(read):
    page = read("a.tex", "\\usepackage[latin1]{inputenc}\nZürich \\input{more}".encode("latin1"))
    assert page.text == "Zürich" and "includes: more" in page.notes


JATS = """<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE article PUBLIC "-//NLM//DTD JATS" "JATS-archivearticle1.dtd">
<article xmlns:mml="http://www.w3.org/1998/Math/MathML"><front><article-meta>
<title-group><article-title>Herons of <italic>Zürich</italic></article-title></title-group>
<abstract><p>They nest.</p></abstract></article-meta></front>
<body><sec><label>1</label><title>Results</title>
<p>We saw&nbsp;212<xref ref-type="bibr">3</xref> of <inline-formula><alternatives>
<tex-math>10^6</tex-math><mml:math><mml:msup><mml:mn>10</mml:mn><mml:mn>6</mml:mn></mml:msup>
</mml:math></alternatives></inline-formula><strike> or 9</strike>.</p>
<table-wrap><table><thead><tr><td>Site</td><td>Nests</td></tr></thead>
<tbody><tr><td>Delta</td><td>12</td></tr></tbody></table></table-wrap></sec></body>
<back><ref-list><ref>Herons never nest.</ref></ref-list></back></article>"""


@pytest.mark.parametrize("name", ["a.nxml", "a.xml"])
def test_jats(read, name):
    assert read(name, JATS.encode("latin1")).text == (
        "# Herons of Zürich\n\n## Abstract\n\nThey nest.\n\n## Results\n\n"
        "We saw 212[3] of 10^6.\n\n| Site | Nests |\n| --- | --- |\n| Delta | 12 |"
    )


def test_jats_keeps_its_front_matter_and_its_notes_apart_from_figures(read):
    page = read(
        "a.nxml",
        """<article><front><aff><label>1</label>Oslo</aff><author-notes><fn><p>Acme paid.</p></fn>
        </author-notes></front><body><sec><p>In 2018<xref ref-type="bibr">7,8</xref>.</p>
        <table-wrap><label>Table 2</label><caption><p>Nests</p></caption><graphic/></table-wrap>
        </sec></body></article>""",
    )
    assert page.text == "1 Oslo\n\nAcme paid.\n\nIn 2018[7,8].\n\nTable 2 Nests"
    assert "tables that are pictures: Table 2" in page.notes


def test_what_markdown_hides_in_html_is_no_evidence(read):
    hidden = """<div style="display: none">3</div>\n\n<div style={{display: 'none'}}>4</div>"""
    for name in ("a.md", "a.mdx"):
        assert read(name, f"{hidden}\n\nIt is 5.").units == ["It is 5."]


def test_mail_reads_as_a_mail_program_shows_it(read):
    mail, earlier = EmailMessage(), EmailMessage()
    mail["Subject"], mail["From"], earlier["Subject"] = "Café", "a@example.org", "Old"
    mail.set_content("It costs 8 9 €.")
    mail.add_alternative("<p>It costs <s>8</s> 9 €.", "html", charset="cp1252", cte="base64")
    mail.add_attachment(b"x", "application", "pdf", filename="menu.pdf")
    earlier.set_content("It was \nclosed.", params={"format": "flowed"}, cte="7bit")
    mail.add_attachment(earlier)
    page = read("a.eml", mail.as_bytes().replace(b"\n", b"\r\n"))
    assert (
        page.text == "# Café\n\n- From: a@example.org\n\nIt costs 9 €.\n\n# Old\n\nIt was closed."
    )
    assert page.title == "Café" and "attachments: menu.pdf" in page.notes


def test_mail_that_declares_no_encoding(read):
    mail = "Subject: Fee\n\nIt is £5."
    assert read("a.eml", mail, encoding="cp1252").text.endswith("£5.")
    assert read("a.eml", mail.encode("utf-16")).text.endswith("£5.")
    assert read("a.eml", mail.encode("cp1252"), encoding="cp1252").text.endswith("£5.")
    with pytest.raises(InputError, match="--encoding"):
        read("a.eml", mail.encode("cp1252"))


def test_a_notebook(read):
    frame = "<table><tr><th><th>acc<tr><th>small<td>0.9</table>"
    outputs = [
        {"output_type": "stream", "text": ["loss 9\rloss \x1b[1m2\n"]},
        {"output_type": "execute_result", "data": {"text/html": frame, "text/plain": "acc"}},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Runs\n", "We ran two."]},
        {"cell_type": "code", "source": "old()", "metadata": {"tags": ["remove-cell"]}},
        {"cell_type": "code", "source": "# fit\nfit()", "outputs": outputs},
    ]
    page = read("a.ipynb", json.dumps({"cells": cells}))
    assert page.text.endswith(
        "```python\n# fit\nfit()\n```\n\n```output\nloss 2\n```\n\n"
        "|  | acc |\n| --- | --- |\n| small | 0.9 |"
    )
    assert (page.title, page.position("small")) == ("Runs", "cell 3")
    assert "old" not in page.text and "1 hidden cell" in page.notes


MDX = """\
import {
  Tabs,
} from '@theme/Tabs'
export const meta = {a: 1}

{/* It was 7. */}
<Tabs>
<TabItem value="a" label="Linux" onClick={() => go()}>

It needs 4 GB.

Use `<Port>` 80.

</TabItem>
</Tabs>

import duties are <Badge>paid</Badge>.
"""


def test_mdx_keeps_its_lines_and_loses_its_program(read):
    page = read("a.mdx", MDX)
    assert [unit for unit in page.units if unit[-1] != ":"] == [
        "Linux: It needs 4 GB.",
        "Linux: Use <Port> 80.",
        "import duties are paid.",
    ]
    assert page.position("import duties") == "line 17"
