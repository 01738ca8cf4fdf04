"""Chat-style answers about the READMEs of installed packages, most of them false in one detail.

    python -m benchmarks.real_documents [--part deciding] [--set KEY=VALUE]

The answers in real_documents.jsonl are model-written and model-labelled. Their labels hold for the
versions below; a README that has changed since may make some of them wrong.
"""

import argparse
import json
import tempfile
from importlib.metadata import metadata
from pathlib import Path

from benchmarks.labelled import check_all, print_mistakes
from fr_hpc import FactChecker, LocalVectorDB
from fr_hpc.runs.job import parse_assignments

VERSIONS = {
    "chardet": "7.8.0",
    "charset-normalizer": "3.5.3",
    "httpx": "0.29.0",
    "markdown-it-py": "4.4.0",
    "ollama": "0.6.5",
    "orjson": "3.13.0",
    "selectolax": "1.0.2",
    "submitit": "1.5.4",
}


def store_of_readmes(path):
    for name, version in VERSIONS.items():
        if (installed := metadata(name)["Version"]) != version:
            print(f"Labelled for {name} {version}, but {installed} is installed.")
    store = LocalVectorDB(path)
    texts = [metadata(name).json["description"] for name in VERSIONS]
    store.upsert(texts, ids=[f"{name}.md" for name in VERSIONS])
    return store


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["held-out", "deciding"], default="held-out")
    parser.add_argument("--set", action="append", default=[], help="a setting of FactChecker")
    arguments = parser.parse_args()
    lines = Path(__file__).with_suffix(".jsonl").read_text("utf-8").splitlines()
    records = [record for record in map(json.loads, lines) if record["part"] == arguments.part]
    with tempfile.TemporaryDirectory() as scratch:
        store = store_of_readmes(Path(scratch, "readmes"))
        rows = check_all(FactChecker(store, **parse_assignments(arguments.set)), records)
    print_mistakes(rows)


if __name__ == "__main__":
    main()
