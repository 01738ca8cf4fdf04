"""Read users' files as records or documents."""

from fr_hpc.records.fingerprints import fingerprint
from fr_hpc.records.reading import read_documents, read_prompts, read_records

__all__ = ["fingerprint", "read_documents", "read_prompts", "read_records"]
