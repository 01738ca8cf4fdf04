"""JUnit XML, which CI systems show as tests: a suite for each run and a case for each answer."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from fr_hpc.files import publishing
from fr_hpc.reports.cards import claim_view
from fr_hpc.reports.finished import Finished, Row, marks_of

# XML 1.0 has no way to write these, even escaped.
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_junit(runs: Sequence[Finished], out: Path) -> None:
    with publishing(out) as file:

        def write(xml: str) -> None:
            file.write(_NOT_XML.sub("\ufffd", xml).encode() + b"\n")

        write('<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="frhpc">')
        for results in runs:
            results.require_factcheck()
            counts = Counter(map(_outcome, results.rows()))
            # As with --fail-under, a run in which no claim was checked doesn't pass.
            silence = "skipped" if counts[None] or counts["failure"] else "failure"
            silent = counts.pop("silent", 0)
            counts[silence] += silent
            write(
                f'<testsuite name={quoteattr(results.name)} tests="{counts.total()}" '
                f'failures="{counts["failure"]}" errors="{counts["error"]}" '
                f'skipped="{counts["skipped"]}">'
            )
            for row in results.rows():
                write(tostring(_case(results.name, row, silence), "unicode"))
            write("</testsuite>")
        write("</testsuites>")


def _outcome(row: Row) -> str | None:
    if row["status"] != "ok":
        return "error"
    if not row["claims"]:
        return "silent"
    return None if all(claim["grounded"] for claim in row["claims"]) else "failure"


def _case(run: str, row: Row, silence: str) -> Element:
    case = Element("testcase", classname=run, name=str(row["id"]))
    match _outcome(row):
        case "error":
            SubElement(case, "error", message=str(row["error"]))
        case "silent":
            SubElement(case, silence, message="It has no factual claim.")
        case "failure":
            failing = [claim for claim in row["claims"] if not claim["grounded"]]
            message = f"Not grounded: {len(failing)} of {len(row['claims'])} claims."
            SubElement(case, "failure", message=message).text = "\n\n".join(map(_told, failing))
    remarks = [_told(c) for c in row.get("claims", ()) if c["grounded"] and marks_of(c)]
    remarks += [
        f"unchecked ({part['reason']}): {part['text']}" for part in row.get("unchecked", ())
    ]
    if remarks := remarks + row.get("warnings", []):
        SubElement(case, "system-out").text = "\n\n".join(remarks)
    return case


def _told(claim: Row) -> str:
    view = claim_view(claim)
    lead = "closest passage, in " if view.verdict == "ungrounded" else ""
    quotations = [f'"{quoted.text}" ({lead}{quoted.source})' for quoted in view.quotations]
    head = f"{', '.join([view.verdict, *view.marks])}: {view.text}"
    return "\n  ".join([head, *(quotations or ["No passage was found."])])
