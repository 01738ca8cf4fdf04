"""Search in a big synthetic store, with the approximate index and without.

    python -m benchmarks.search [--chunks 500000] [--folder DIR]

DIR keeps the stores for the next time: 5,000,000 chunks take 15 GB and a quarter of an hour. Times
are CPU seconds, the least of several rounds, in batches of 256 claims. They include reading each
hit's text, but not embedding the claims.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.synthetic import Corpus
from fr_hpc import LocalVectorDB

ROUNDS, ENOUGH_S = 4, 10
SEARCHES = [
    ("hybrid", "approximate"),
    ("vector", "approximate"),
    ("keyword", "exact"),
    ("hybrid", "exact"),
    ("vector", "exact"),
]


def build(folder, chunks):
    if not (folder / "exact" / "manifests").exists():
        Corpus().write(folder / "exact", chunks)
    if not (folder / "approximate").exists():
        shutil.copytree(folder / "exact", folder / "approximate", copy_function=os.link)
    LocalVectorDB(folder / "approximate", create=False).build_approximate_index()


def measure(path, search_type):
    """Claims a second, and each claim's hits."""
    store = LocalVectorDB(path, create=False)
    store.embedder = corpus = Corpus()
    claims, rounds = corpus.make_claims(store), []
    store.query_many(claims[:8], search_type=search_type)  # loads and compiles
    while len(rounds) < ROUNDS and sum(rounds) < ENOUGH_S:
        began = time.process_time()
        with threadpool_limits(1):
            found = store.query_many(claims, search_type=search_type, k=10)
        rounds.append(time.process_time() - began)
    return len(claims) / min(rounds), [{hit.id for hit in hits} for hits in found]


def recall(found, truth):
    """The share of exact search's hits that were found."""
    shared = sum(len(a & b) for a, b in zip(found, truth, strict=True))
    return shared / sum(map(len, truth))


def compare(folder):
    print("| Search | Vectors | Claims/s | Against exact | Recall@10 |\n" + "| --- " * 5 + "|")
    seen = {(kind, index): measure(folder / index, kind) for kind, index in SEARCHES}
    for (kind, index), (rate, hits) in seen.items():
        exact_rate, truth = seen[kind, "exact"]
        figures = f"{rate:,.0f} | {rate / exact_rate:.1f} | {recall(hits, truth):.3f}"
        print(f"| {kind.title()} | {index.title()} | {figures} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=500_000)
    parser.add_argument("--folder", type=Path, metavar="DIR")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)) / str(options.chunks)
        build(folder, options.chunks)
        compare(folder)


if __name__ == "__main__":
    main()
