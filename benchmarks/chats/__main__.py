"""Chats about documents with parallel sections: false answers passed, and true ones flagged.

    python -m benchmarks.chats [FOLDER] [--set KEY=VALUE]

FOLDER holds docs/ and answers.jsonl. The one beside this file is model-written and model-labelled.
It is only for reporting: choose no rule or threshold by it.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.labelled import check_all, print_mistakes
from fr_hpc import FactChecker, LocalVectorDB
from fr_hpc.records import read_documents, read_records
from fr_hpc.runs.job import parse_assignments
from fr_hpc.store.build import build_store


def chats_in(folder: Path, store: Path):
    """The store of the folder's documents, and its records."""
    build_store(store, read_documents([folder / "docs"]))
    return LocalVectorDB(store, create=False), list(read_records([folder / "answers.jsonl"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent)
    parser.add_argument("--set", action="append", default=[], help="a setting of FactChecker")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store, records = chats_in(arguments.folder, Path(scratch, "chats"))
        print_mistakes(check_all(FactChecker(store, **parse_assignments(arguments.set)), records))


if __name__ == "__main__":
    main()
