"""The title and text of a file that is one document. docs/documents.md has the rules."""

import warnings
from importlib import import_module

from fr_hpc.errors import InputError, SettingsError
from fr_hpc.records.documents.file import DocumentFile, Page
from fr_hpc.records.rows import Note, plain
from fr_hpc.records.sources import READERS, Source


def read_page(source: Source, encoding: str | None, note: Note) -> Page:
    # Imported only now, since each reader brings a large library.
    reader = import_module(f"fr_hpc.records.documents.{READERS[source.suffix]}")
    file = DocumentFile(source.path, encoding, note)
    try:
        with warnings.catch_warnings(action="ignore"):  # about features that hold no text
            text, title = reader.read(file)
    except (InputError, SettingsError, MemoryError):
        raise
    except RecursionError:
        raise InputError(f"{source.path} is nested hundreds deep. Save it as text.") from None
    except Exception as error:  # a damaged file can make its library raise anything
        raise InputError(
            f"{source.path} can't be read as {source.suffix}: {str(error).rstrip('.')}. "
            "Open it, and save it again."
        ) from None
    if left_out := str(file.left_out):
        note(f"{source.path}: left out {left_out}.")
    return Page(plain(text), plain(title))
