"""Labelled sets for the accuracy and embedded benchmarks, and their two parts."""

import asyncio
import zlib
from collections import defaultdict
from pathlib import Path

from fr_hpc import CheckError, LocalVectorDB
from fr_hpc.records import read_documents, read_records
from fr_hpc.store.build import build_store

CHECKED = ("sources", "question", "claims", "contexts", "earlier_turns")
MISTAKES = {
    "flagged": "False answers passed",
    "grounded": "True answers flagged",
    "no claim": "Pure talk checked",
}


def documents_of(folder: Path):
    return read_documents(sorted(folder.glob("corpus.jsonl*")))


def store_of(folder: Path, stores: Path) -> LocalVectorDB | list:
    """The set's store under `stores`, built the first time. Sets with `contexts` have none."""
    if not any(folder.glob("corpus.jsonl*")):
        return []
    if not (stores / folder.name).exists():
        build_store(stores / folder.name, documents_of(folder))
    return LocalVectorDB(stores / folder.name, create=False)


def records_of(folder: Path, part: str = "held-out", limit: int | None = None) -> list[dict]:
    """The "deciding" two fifths, on which settings are chosen, or the "held-out" rest.

    Records about the same document stay in one part. A limit takes a fixed, scattered sample.
    """

    def part_of(record):
        subject = (record.get("sources") or record.get("gold_sources") or [record["id"]])[0]
        return "deciding" if _hash(subject) % 5 < 2 else "held-out"

    answers = sorted(folder.glob("answers.jsonl*"))
    records = [each for each in read_records(answers) if part_of(each) == part]
    return sorted(records, key=lambda record: _hash(record["id"]))[:limit]


def check_all(checker, records) -> list[dict]:
    """Rows as a run would write them. The checker sees no gold field."""

    async def row(record):
        given = {name: record.get(name) for name in CHECKED}
        try:
            result = await checker.check_async(record["text"], **given)
        except CheckError as error:
            return {"id": record["id"], "status": "error", "error": str(error), "input": record}
        return {"id": record["id"], "status": "ok", **result.to_dict(), "input": record}

    async def rows():
        return await asyncio.gather(*map(row, records))

    return asyncio.run(rows())


def mistakes(rows) -> dict[str, tuple[list[dict], int]]:
    """For each kind of mistake, the records that got it and how many could have.

    A record's `right` is a key of MISTAKES. A chat counts once, with the claims of all its turns.
    """
    claims = defaultdict(list)
    for row in rows:
        claims[row["input"].get("turn_of", row["id"])] += row["claims"]

    def verdict(record):
        own = [claim["grounded"] for claim in claims[record["id"]]]
        return "no claim" if not own else "grounded" if all(own) else "flagged"

    records = [row["input"] | {"id": row["id"]} for row in rows if row["id"] in claims]
    return {
        name: ([record for record in own if verdict(record) != right], len(own))
        for right, name in MISTAKES.items()
        if (own := [record for record in records if record["right"] == right])
    }


def print_mistakes(rows) -> None:
    for name, (wrong, of) in mistakes(rows).items():
        print(f"{name}: {len(wrong)} of {of}")
        for record in wrong:
            print(f"  {record['id']} ({record['kind']}): {record['text']!r}")


def _hash(name) -> int:
    return zlib.crc32(str(name).encode())
