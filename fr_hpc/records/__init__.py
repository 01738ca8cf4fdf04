"""Read users' files as records or documents."""

import gzip
import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson

from fr_hpc.errors import InputError

__all__ = ["fingerprint", "read_documents", "read_records"]


def read_records(
    sources: Sequence[str | Path],
    *,
    text_field: str | None = None,
    id_field: str | None = None,
    need_text: bool = True,
    note: Callable[[str], None] = lambda message: None,
) -> Iterator[dict[str, Any]]:
    seen: set[str] = set()
    for path in map(Path, sources):
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                where = f"{path}, line {number}"
                try:
                    record = orjson.loads(line)
                except orjson.JSONDecodeError as error:
                    raise InputError(f"{where}: not JSON: {error.msg}.") from None
                record["id"] = record.pop(id_field or "id", len(seen) + 1)
                if text_field in record:
                    record["text"] = record.pop(text_field)
                if str(record["id"]) in seen:
                    raise InputError(f"{where}: duplicate id {record['id']!r}.")
                if need_text and "text" not in record:
                    raise InputError(f"{where}: no text.")
                seen.add(str(record["id"]))
                yield record


def read_documents(
    sources: Sequence[str | Path],
    *,
    text_field: str | None = None,
    id_field: str | None = None,
    note: Callable[[str], None] = lambda message: None,
) -> Iterator[dict[str, Any]]:
    for record in read_records(sources, text_field=text_field, id_field=id_field, note=note):
        yield {**record, "id": str(record["id"])}


def fingerprint(sources: Sequence[str | Path]) -> str:
    digest = hashlib.sha256()
    for path in map(Path, sources):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
