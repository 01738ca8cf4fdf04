"""Plain text, which is kept as typed."""

from fr_hpc.records.documents.file import DocumentFile, Page


def read(file: DocumentFile) -> Page:
    return Page(file.text())
