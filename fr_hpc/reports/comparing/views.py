"""A comparison as text, Markdown, CSV, LaTeX, JSON or a plot."""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import UsageError
from fr_hpc.files import publish
from fr_hpc.reports.bootstrap import Figure
from fr_hpc.reports.comparing.figures import CORRECTED
from fr_hpc.reports.tables import text_table, write_csv

Comparison = dict[str, Any]  # as `frhpc compare --json` prints it
TextRows = list[list[str]]  # the header first

TITLES = {
    "factscore": "FActScore",
    "hallucination_rate": "Hallucination rate",
    CORRECTED: "Corrected rate",
    "claims_per_answer": "Claims per answer",
    "abstention_rate": "Abstained",
    "error_rate": "Failed",
}
_PLOTTED = ("factscore", "hallucination_rate", CORRECTED)
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
}


def _measures(comparison: Comparison) -> list[str]:
    return [key for key in TITLES if any(key in group for group in comparison["groups"].values())]


def _unit(comparison: Comparison) -> str | None:
    """What the claims are, if they are the same in every group."""
    first, *others = set(comparison["claims_are"].values())
    return None if others else str(first)


def _with_unit(comparison: Comparison, group: str) -> str:
    return group if _unit(comparison) else f"{group} ({comparison['claims_are'][group]})"


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _numbers(key: str, figure: Figure | None, sign: str) -> list[str]:
    """The value and the ends of its interval, rounded. Shares become percentages."""
    if figure is None or figure.value is None:
        return []
    scale = 1 if key == "claims_per_answer" else 100
    return [f"{scale * (n or 0):{sign}z.1f}" for n in (figure.value, figure.low, figure.high)]


def _tables(
    comparison: Comparison, escape: Callable[[str], str], form: str, minus: str = "−"
) -> Iterator[TextRows]:
    """The groups, then their differences if there are any. `form` lays out a figure."""
    keys = _measures(comparison)

    def cells(figures: dict[str, Figure], sign: str = "") -> list[str]:
        rounded = (_numbers(key, figures.get(key), sign) for key in keys)
        return [form.format(*numbers) if numbers else "n/a" for numbers in rounded]

    def name(text: str) -> str:
        return escape(_one_line(text))

    per_answer = f"{(_unit(comparison) or 'claims').capitalize()} per answer"
    titles = [escape(per_answer if k == "claims_per_answer" else f"{TITLES[k]} (%)") for k in keys]
    yield [["Group", "Answers", *titles]] + [
        [name(_with_unit(comparison, group)), f"{figures['error_rate'].n:,}", *cells(figures)]
        for group, figures in comparison["groups"].items()
    ]
    if differences := comparison["differences"]:
        yield [["Difference", "Shared questions", *titles]] + [
            [f"{name(d['a'])} {minus} {name(d['b'])}", f"{d['shared_questions']:,}", *cells(d, "+")]
            for d in differences
        ]


def _caption(comparison: Comparison) -> str:
    method = comparison["method"]
    caption = (
        f"In brackets, 95% intervals from {method['intervals']['resamples']:,} resamples of the "
        f"questions, each with all its answers (frhpc {method['software']['frhpc']})."
    )
    caption += (
        f" The claims are {_unit(comparison) or 'not of one kind, which affects every figure'}."
    )
    if labels := sum(g[CORRECTED].n for g in comparison["groups"].values() if CORRECTED in g):
        caption += f" The corrected rates rest on {labels:,} labelled answers."
    if agreement := comparison["agreement"]:
        caption += " " + str(agreement).partition("\n")[0]
    return caption


def as_text(comparison: Comparison) -> str:
    """With up to three groups, they are the columns, so that the table fits a terminal."""
    tables: list[Any] = list(_tables(comparison, str, "{} [{}, {}]"))
    if len(comparison["groups"]) <= 3:
        tables = [list(zip(*table, strict=True)) for table in tables]
    parts = [*(text_table(t[0], t[1:]) for t in tables), _caption(comparison)]
    ties = str(comparison["agreement"] or "").partition("\n")[2]
    return "\n\n".join(filter(None, [*parts, ties]))


def _as_markdown(comparison: Comparison) -> bytes:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)

    parts = []
    for header, *rows in _tables(comparison, escape, "{} [{}, {}]"):
        rule = ["---", *["---:"] * (len(header) - 1)]
        parts.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)))
    parts.append(_caption(comparison))
    parts += [f"**Warning:** {escape(_one_line(warning))}" for warning in comparison["warnings"]]
    return ("\n\n".join(parts) + "\n").encode()


def _as_latex(comparison: Comparison) -> bytes:
    def escape(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    lines = [r"% Needs \usepackage{booktabs}.", f"% {_caption(comparison)}"]
    lines += [f"% Warning: {_one_line(warning)}" for warning in comparison["warnings"]]
    lines.append(rf"\begin{{tabular}}{{lr{'c' * len(_measures(comparison))}}}")
    # The interval stands under its value, to keep the table narrow.
    form = r"\shortstack{{${}$\\{{\scriptsize$[{}, {}]$}}}}"
    for number, (header, *rows) in enumerate(_tables(comparison, escape, form, "$-$")):
        stacked = [r"\shortstack{" + title.replace(" ", r"\\", 1) + "}" for title in header]
        head, *body = (" & ".join(row) + r" \\" for row in (stacked, *rows))
        lines += [r"\midrule" if number else r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]).encode()


def _as_csv(comparison: Comparison) -> bytes:
    """One row a figure, unrounded. A difference is `group` minus `minus`."""
    named = [(name, "", figures) for name, figures in comparison["groups"].items()]
    named += [(each["a"], each["b"], each) for each in comparison["differences"]]
    rows = (
        [group, other, key, *msgspec.structs.astuple(figures[key]), comparison["claims_are"][group]]
        for group, other, figures in named
        for key in TITLES
        if key in figures
    )
    file = io.BytesIO()
    write_csv(["group", "minus", "measure", *Figure.__struct_fields__, "claims_are"], rows, file)
    return file.getvalue()


def _as_json(comparison: Comparison) -> bytes:
    return msgspec.json.format(msgspec.json.encode(comparison)) + b"\n"


def _as_plot(comparison: Comparison, kind: str) -> bytes:
    from matplotlib.figure import Figure as Plot

    groups = comparison["groups"]
    keys = [key for key in _measures(comparison) if key in _PLOTTED]
    names = [_one_line(_with_unit(comparison, name))[:60] for name in groups]
    size = 0.5 + 0.08 * max(map(len, names)) + 2.4 * len(keys), 1 + 0.35 * len(groups)
    plot = Plot(size, layout="constrained")
    for panel, key in zip(plot.subplots(1, len(keys), sharey=True), keys, strict=True):
        for place, figures in enumerate(groups.values()):
            if (figure := figures.get(key)) and figure.value is not None:
                value, low, high = (100 * n for n in (figure.value, figure.low, figure.high))
                panel.errorbar(value, place, xerr=[[value - low], [high - value]], fmt="oC0")
        panel.set_yticks(range(len(groups)), names, parse_math=False)
        panel.set(xlabel=f"{TITLES[key]} (%)", ylim=(len(groups) - 0.5, -0.5))
        panel.grid(axis="x", alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    if unit := _unit(comparison):
        plot.supxlabel(f"The claims are {unit}.", fontsize="small")
    file = io.BytesIO()
    plot.savefig(file, format=kind, dpi=200)
    return file.getvalue()


_WRITERS = {".md": _as_markdown, ".csv": _as_csv, ".tex": _as_latex, ".json": _as_json}
_SUFFIXES = (*_WRITERS, ".pdf", ".png", ".svg")


def check_suffix(out: Path) -> None:
    if out.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--out {out} must end in one of {', '.join(_SUFFIXES)}.")


def write_view(comparison: Comparison, out: Path) -> None:
    suffix = out.suffix.lower()
    out.parent.mkdir(parents=True, exist_ok=True)
    writer = _WRITERS.get(suffix)
    publish(out, writer(comparison) if writer else _as_plot(comparison, suffix[1:]))
