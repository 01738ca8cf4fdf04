"""A fact-check's own part of `frhpc check`."""

import itertools
from collections.abc import Container
from pathlib import Path

from fr_hpc.records import read_documents
from fr_hpc.runs.findings import Report
from fr_hpc.runs.job import Job
from fr_hpc.runs.task import Handler
from fr_hpc.store.manifest import describe
from fr_hpc.tasks.factcheck.options import SENTENCES, read_options

_SAMPLE_DOCUMENTS = 200
_EVIDENCE = "The Varnby Bridge was opened in 1932. The Varnby Bridge is made of steel."
_KNOWN_CLAIMS = {
    "The Varnby Bridge was opened in 1932.": "supports",
    "The Varnby Bridge was opened in 1987.": "contradicts",
    "A famous poet once wrote a song about Varnby Bridge.": "unrelated",
}


def check_stores(report: Report, job: Job) -> None:
    options = read_options(job)
    for path in options.stores:
        with report.trying("store"):
            report.passed("store", f"{path} has {describe(path).documents:,} documents.")
    if options.corpus:
        with report.trying("store"):
            count = sum(1 for _ in read_documents(options.corpus, **job.corpus_reading()))
            report.passed("store", f"The corpus has {count:,} documents.")


def without_broken_parts(report: Report, job: Job, up: Container[str]) -> Job:
    """The known claims need only the judge, so they can be tried whatever else is broken."""
    if report.has_problem("store"):
        job = job.with_table("factcheck", stores=[], corpus=[])
    if (claims := read_options(job).claims) in job.servers and claims not in up:
        job = job.with_table("factcheck", claims=SENTENCES)
    return job


def with_sample_store(report: Report, job: Job, path: Path) -> Job:
    """Put a small store, built at `path`, in the place of the job's corpus."""
    from fr_hpc.store import build

    options = read_options(job)
    documents = read_documents(options.corpus, **job.corpus_reading())
    sample = itertools.islice(documents, _SAMPLE_DOCUMENTS)
    build.build_store(path, sample, embedding_model=options.embedding_model, corpus=None)
    report.skipped(
        "store",
        f"The run will index the corpus first. The check searches {_SAMPLE_DOCUMENTS} of its "
        "documents at most, and the forecast leaves out indexing. If `frhpc index` has built a "
        "store, give --store to both `check` and `submit`.",
    )
    return job.with_table("factcheck", stores=[*options.stores, str(path)], corpus=[])


async def judge_known_claims(report: Report, handler: Handler, *, is_two_way: bool) -> None:
    known = _KNOWN_CLAIMS
    if is_two_way:  # It finds no contradictions.
        known = {c: "unrelated" if said == "contradicts" else said for c, said in known.items()}
    record = {
        "id": "known-claims",
        "text": " ".join(_KNOWN_CLAIMS),
        "claims": list(_KNOWN_CLAIMS),
        "contexts": [{"id": "bridge", "text": _EVIDENCE}],
    }
    row = await handler(record, None)
    wrong = [
        f'"{claim}" came out as {found["polarity"]}, not {expected}.'
        for (claim, expected), found in zip(known.items(), row["claims"], strict=True)
        if found["polarity"] != expected
    ]
    if wrong:
        fix = "Choose a stronger factcheck.judge, or look at the job's thresholds."
        report.failed("known claims", f'Against "{_EVIDENCE}": {" ".join(wrong)} {fix}')
    else:
        report.passed("known claims", "All three were judged rightly.")
