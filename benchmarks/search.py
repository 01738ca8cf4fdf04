"""Search in a big synthetic store, beside release 0.1.0 on the same files.

    python -m benchmarks.search [--chunks 500000] [--release PYTHON] [--folder DIR]

PYTHON has the release installed. DIR keeps the stores for the next time: 5,000,000 chunks take
15 GB and a quarter of an hour. Times are CPU seconds on one thread, the least of several rounds,
in batches of 256 claims. They include reading each hit's text, but not embedding the claims.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.synthetic import Corpus

SIDE = Path(__file__).parent / "search_side.py"
SEARCHES = [
    ("hybrid", "approximate"),
    ("vector", "approximate"),
    ("keyword", "exact"),
    ("hybrid", "exact"),
    ("vector", "exact"),
]


def build(folder, chunks, python):
    """The release builds the approximate index, as it can't use the lists of a newer one."""
    if not (folder / "exact" / "manifests").exists():
        Corpus().write(folder / "exact", chunks)
    if not (folder / "approximate").exists():
        shutil.copytree(folder / "exact", folder / "approximate", copy_function=os.link)
    subprocess.run([python, SIDE, folder / "approximate", "index"], check=True)


def measure(python, store, search_type):
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([python, SIDE, store, search_type], env=one_thread))


def recall(found, truth):
    """The share of exact search's hits that were found."""
    shared = sum(len({*dict(a)} & {*dict(b)}) for a, b in zip(found, truth, strict=True))
    return shared / sum(map(len, truth))


def compare(folder, release):
    print("| Search | Index | Release, claims/s | Ours | Ratio | Recall@10 | Same hits |")
    print("| --- " * 7 + "|")
    ours = {
        (kind, index): measure(sys.executable, folder / index, kind) for kind, index in SEARCHES
    }
    for (kind, index), own in ours.items():
        old = release and measure(release, folder / index, kind)
        cells = [
            kind.title(),
            index.title(),
            f"{old['claims_per_s']:,.0f}" if old else "",
            f"{own['claims_per_s']:,.0f}",
            f"{own['claims_per_s'] / old['claims_per_s']:.1f}" if old else "",
            f"{recall(own['hits'], ours[kind, 'exact']['hits']):.3f}",
            ("Yes" if own["hits"] == old["hits"] else "No") if old else "",
        ]
        print("|", " | ".join(cells), "|", flush=True)
    print(f"\nImporting frhpc and opening the store: {ours[SEARCHES[0]]['opening_s']:.2f} CPU s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=500_000)
    parser.add_argument("--release", metavar="PYTHON")
    parser.add_argument("--folder", type=Path, metavar="DIR")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)) / str(options.chunks)
        build(folder, options.chunks, options.release or sys.executable)
        compare(folder, options.release)


if __name__ == "__main__":
    main()
