"""Read users' files as records or documents."""

from fr_hpc.records.reading import read_documents, read_prompts, read_records
from fr_hpc.records.sources import fingerprint

__all__ = ["fingerprint", "read_documents", "read_prompts", "read_records"]
