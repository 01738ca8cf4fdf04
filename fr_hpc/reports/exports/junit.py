"""JUnit XML, which CI systems show as tests: a suite for each run and a case for each answer."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from fr_hpc.files import publishing
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.tables import clip
from fr_hpc.tasks.factcheck.rows import (
    DIAGNOSES,
    FAULTS,
    ResultRow,
    marks_of,
    quotations_of,
    verdict_of,
)
from fr_hpc.validation.results import ClaimResult

_CHARS, _COUNTS_CHARS = 800, 80
# XML 1.0 has no way to write these, even escaped.
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_junit(runs: Sequence[Finished], out: Path) -> None:
    with publishing(out) as file:
        file.write(b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="frhpc">\n')
        for results in runs:
            results.require_factcheck()
            # As with --fail-under, a run in which no claim was checked doesn't pass.
            silence = "skipped" if any(row.claims for row in results.rows()) else "failure"
            file.write(_encoded(f"<testsuite name={quoteattr(results.name)}"))
            # Room for the counts, which are known only after the cases.
            counts_at, cases = file.tell(), Counter[str | None]()
            file.write(b" " * _COUNTS_CHARS + b">\n")
            for row in results.rows():
                tag, case = _case(results.name, row, silence)
                cases[tag] += 1
                file.write(_encoded(case))
            file.seek(counts_at)
            file.write(
                f' tests="{cases.total()}" failures="{cases["failure"]}" '
                f'errors="{cases["error"]}" skipped="{cases["skipped"]}"'.encode()
            )
            file.seek(0, os.SEEK_END)
            file.write(b"</testsuite>\n")
        file.write(b"</testsuites>\n")


def _encoded(xml: str) -> bytes:
    return _NOT_XML.sub("\ufffd", xml).encode()


def _case(run: str, row: ResultRow, silence: str) -> tuple[str | None, str]:
    """How it ends, unless it passes, and its element."""
    tag, message, failing = None, "", []
    if not row.ok:
        tag, message = "error", str(row.error)
    elif not row.claims:
        tag = silence
        message = "It declines to answer." if row.abstained else "It has no factual claim."
    elif failing := [claim_in_words(claim, row) for claim in row.claims if not claim.grounded]:
        tag, message = "failure", f"Not grounded: {len(failing)} of {len(row.claims)} claims."
    inside = f"<{tag} message={quoteattr(message)}>{_paragraphs(failing)}</{tag}>" if tag else ""
    remarks = [
        claim_in_words(claim, row)
        for claim in row.claims
        if claim.grounded and (marks_of(claim) or row.diagnosis_of(claim) in FAULTS)
    ]
    if best := row.best_passage:
        quotation = _quoted(best.excerpt, best.source_id, best.place)
        remarks.append(f"The store's best passage for the question: {quotation}")
    remarks += [f"unchecked ({part.reason}): {part.text}" for part in row.unchecked]
    if remarks := remarks + row.warnings:
        inside += f"<system-out>{_paragraphs(remarks)}</system-out>"
    names = f"classname={quoteattr(run)} name={quoteattr(str(row.id))}"
    return tag, f"<testcase {names}>{inside}</testcase>\n"


def _paragraphs(texts: list[str]) -> str:
    return escape("\n\n".join(texts))


def claim_in_words(claim: ClaimResult, row: ResultRow) -> str:
    lines = [f"{', '.join([verdict_of(claim), *marks_of(claim)])}: {clip(claim.claim, _CHARS)}"]
    lines += [claim.reason] if claim.reason else []
    if (words := row.faulty_words(claim)) not in ([], [claim.claim]):
        lines.append("At fault: " + ", ".join(f'"{clip(each, _CHARS)}"' for each in words))
    if row.has_contexts:
        lines.append(f"{DIAGNOSES[row.diagnosis_of(claim)]}.")
    lead = "closest passage, in " if claim.source_id is None else ""
    lines += [_quoted(e.shown, lead + e.source_id, place) for e, _, place in quotations_of(claim)]
    return "\n  ".join(lines if lines[1:] else [*lines, "No passage was found."])


def _quoted(text: str, source: str, place: str | None) -> str:
    return f'"{clip(text, _CHARS)}" ({source}{f", {place}" if place else ""})'
