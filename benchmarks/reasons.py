"""How well flags are explained, and what that costs.

    python -m benchmarks.reasons chats [FOLDER]
    python -m benchmarks.reasons spans FOLDER [--limit N]
    python -m benchmarks.reasons blame FOLDER [--limit N]

`chats` needs each false answer's `wrong` words and `evidence` line, as in benchmarks/chats. `spans`
needs `gold_spans`, as RAGTruth has. `blame` needs `gold_sources`, as SciFact has.
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.chats.__main__ import chats_in
from benchmarks.labelled import check_all, documents_of, records_of, store_of
from fr_hpc import FactChecker, LocalVectorDB
from fr_hpc.runs.job import parse_assignments
from fr_hpc.store.build import build_store


def chats(folder, scratch, settings, **_):
    store, records = chats_in(folder, scratch / "chats")
    rows = check_all(FactChecker(store, **settings), records)
    truths = {record["id"]: record for record in records if "turn_of" not in record}
    found, of = Counter(), Counter()
    for row in rows:
        truth = truths[row["input"].get("turn_of", row["id"])]
        for claim in (claim for claim in row["claims"] if not claim["grounded"]):
            for measure, is_met in _measures(claim, row["input"]["text"], truth):
                found[measure] += is_met
                of[measure] += 1
    for measure in of:
        print(f"{measure}: {found[measure]} of {of[measure]}")
    return rows


def _measures(claim, text, truth):
    yield "Flagged claims with a reason", bool(claim["reason"])
    start, end = claim["span"]
    if not (wrong := truth.get("wrong")) or (at := text.find(wrong, start, end)) < 0:
        return
    if claim["contradiction"] and "evidence" in truth:
        holds = " ".join(truth["evidence"].split()) in " ".join(claim["source_excerpt"].split())
        yield "Contradictions whose quotation holds the deciding line", holds
    marked = _characters(claim["unsupported_spans"])
    is_short = len(marked) <= max((end - start) / 2, 2 * len(wrong))
    is_hit = not marked.isdisjoint(range(at, at + len(wrong)))
    yield "Found faults whose spans hit the wrong words, and little else", is_hit and is_short


def spans(folder, scratch, settings, part, limit):
    store, records = store_of(folder, scratch), records_of(folder, part, limit)
    seconds, rows = Counter(), []
    checkers = {on: FactChecker(store, find_faulty_words=on, **settings) for on in (False, True)}
    for checker in checkers.values():
        checker.load()
    for at in range(0, len(records), 10):  # in turns, so that a busy machine slows both alike
        for is_on, checker in checkers.items():
            start = time.process_time()
            checked = check_all(checker, records[at : at + 10])
            seconds[is_on] += time.process_time() - start
        rows += checked
    print(f"CPU time with find_faulty_words: {seconds[True] / seconds[False]:.2f} times")
    print("Pairs, without and with:", *(each.counts["pairs"] for each in checkers.values()))
    print_overlaps(rows)


def print_overlaps(rows):
    counts = {}
    for row in (row for row in rows if row["status"] == "ok"):
        gold = _characters((each["start"], each["end"]) for each in row["input"]["gold_spans"])
        flagged = [claim for claim in row["claims"] if not claim["grounded"] and claim["span"]]
        rightly = [claim for claim in flagged if not gold.isdisjoint(range(*claim["span"]))]
        within = gold & _characters(claim["span"] for claim in rightly)
        for name, claims, truth in (("All", flagged, gold), ("Right", rightly, within)):
            words = _characters(span for claim in claims for span in claim["unsupported_spans"])
            sentences = _characters(claim["span"] for claim in claims)
            for what, marked in (("faulty words", words), ("whole sentences", sentences)):
                tally = counts.setdefault(f"{name} flags, {what}", Counter())
                tally.update(both=len(marked & truth), marked=len(marked), gold=len(truth))
    for name, n in counts.items():
        shares = f"precision {n['both'] / n['marked']:.2f}, recall {n['both'] / n['gold']:.2f}"
        print(f"{name}: character F1 {2 * n['both'] / (n['marked'] + n['gold']):.2f}, {shares}")


def blame(folder, scratch, settings, part, limit):
    """Each supported claim with its gold abstract in the contexts, only in the store, and gone."""
    records = [r for r in records_of(folder, part) if r["gold_labels"] == ["supports"]][:limit]
    # Only the abstracts that some claim names, which spares embedding the other thousands.
    named = {name for r in records_of(folder, part) for name in r["gold_sources"]}
    documents = [each for each in documents_of(folder) if each["id"] in named]
    texts = {each["id"]: each["text"] for each in documents}
    build_store(scratch / "whole", documents)
    whole = LocalVectorDB(scratch / "whole")
    without = LocalVectorDB(shutil.copytree(scratch / "whole", scratch / "without"))
    without.delete(sorted({name for record in records for name in record["gold_sources"]}))
    cases = (("in the contexts", whole), ("only in the store", whole), ("in neither", without))
    for case, store in cases:
        given = []
        for record in records:
            hits = without.query(record["text"], k=3)
            names = record["gold_sources"] * (case == "in the contexts") + [
                hit.document_id for hit in hits
            ]
            contexts = [{"id": name, "text": texts[name]} for name in [*dict.fromkeys(names)][:3]]
            given.append(record | {"contexts": contexts, "sources": None})
        rows = check_all(FactChecker(store, **settings), given)
        verdicts = Counter((c["polarity"], c["scope"]) for row in rows for c in row["claims"])
        print(f"Gold abstract {case}, of {len(rows)}: {dict(verdicts)}", flush=True)


def _characters(spans):
    return {at for span in spans for at in range(*span)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["chats", "spans", "blame"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).with_name("chats"))
    parser.add_argument("--part", choices=["held-out", "deciding"], default="held-out")
    parser.add_argument("--limit", type=int, help="records of the set")
    parser.add_argument("--set", action="append", default=[], help="a setting of FactChecker")
    given = parser.parse_args()
    measure = {"chats": chats, "spans": spans, "blame": blame}[given.measure]
    with tempfile.TemporaryDirectory() as scratch:
        settings = parse_assignments(given.set)
        measure(given.folder, Path(scratch), settings, part=given.part, limit=given.limit)


if __name__ == "__main__":
    main()
