"""Whether a corpus is still what a store was built from."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from fr_hpc.errors import InputError
from fr_hpc.records.names import DOCUMENT_COLUMNS, Wanted, how_to_leave_out
from fr_hpc.records.sources import find_files

# Raise it when the same files come to give other documents, so that a corpus is read again.
READERS_VERSION = 3


def fingerprint(sources: Sequence[str | Path], **told: Any) -> str:
    """A digest that changes when what `read_documents` gives for these arguments may have."""
    wanted = Wanted(DOCUMENT_COLUMNS, **told)
    digest = hashlib.sha256(orjson.dumps([READERS_VERSION, wanted.encoding, wanted.told()]))
    for source in find_files(sources):
        is_unread = source.why_left_out(as_document=True) and not source.is_beir_extra()
        if is_unread or wanted.leaves_out(source):
            continue
        digest.update(orjson.dumps([source.name, source.in_folder]))  # ids are made of these
        try:
            with source.path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(
                f"Can't read {source.path}: {error.strerror}. {how_to_leave_out([source.path])}"
            ) from None
    return digest.hexdigest()
