"""JUnit XML, which CI systems show as tests: a suite for each run and a case for each answer."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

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

_CHARS = 800
# XML 1.0 has no way to write these, even escaped.
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_junit(runs: Sequence[Finished], out: Path) -> None:
    with publishing(out) as file:

        def write(xml: str) -> None:
            file.write(_NOT_XML.sub("\ufffd", xml).encode() + b"\n")

        write('<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="frhpc">')
        for results in runs:
            results.require_factcheck()
            counts = Counter(kind for row in results.rows() for kind in row.counts)
            # As with --fail-under, a run in which no claim was checked doesn't pass.
            silence = "skipped" if counts["claims"] else "failure"
            cases = Counter(failure=counts["flagged"]) + Counter(
                {silence: counts["without_claims"]}
            )
            write(
                f"<testsuite name={quoteattr(results.name)} "
                f'tests="{counts["answers"] + counts["errors"]}" failures="{cases["failure"]}" '
                f'errors="{counts["errors"]}" skipped="{cases["skipped"]}">'
            )
            for row in results.rows():
                write(tostring(_case(results.name, row, silence), "unicode"))
            write("</testsuite>")
        write("</testsuites>")


def _case(run: str, row: ResultRow, silence: str) -> Element:
    case = Element("testcase", classname=run, name=str(row.id))
    if not row.ok:
        SubElement(case, "error", message=str(row.error))
    elif not row.claims:
        message = "It declines to answer." if row.abstained else "It has no factual claim."
        SubElement(case, silence, message=message)
    elif failing := [_told(claim, row) for claim in row.claims if not claim.grounded]:
        message = f"Not grounded: {len(failing)} of {len(row.claims)} claims."
        SubElement(case, "failure", message=message).text = "\n\n".join(failing)
    remarks = [
        _told(claim, row)
        for claim in row.claims
        if claim.grounded and (marks_of(claim) or row.diagnosis_of(claim) in FAULTS)
    ]
    if best := row.best_passage:
        quotation = _quoted(best.excerpt, best.source_id, best.place)
        remarks.append(f"The store's best passage for the question: {quotation}")
    remarks += [f"unchecked ({part.reason}): {part.text}" for part in row.unchecked]
    if remarks := remarks + row.warnings:
        SubElement(case, "system-out").text = "\n\n".join(remarks)
    return case


def _told(claim: ClaimResult, row: ResultRow) -> str:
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
