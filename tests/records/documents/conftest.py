from types import SimpleNamespace

import pytest

from fr_hpc.records import read_documents
from fr_hpc.records.positions import position_in
from fr_hpc.text.units import Structure, say


@pytest.fixture
def read(tmp_path):
    """Reads a text, bytes, or anything with `save`, as a file of the given name."""

    def read(name, content, **told):
        path, notes = tmp_path / name, []
        if hasattr(content, "save"):
            content.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        [document] = read_documents([path], note=notes.append, **told)
        stored = document["text"]
        return SimpleNamespace(
            text=stored.replace("\n\n\f", "").strip(),
            title=document.get("title"),
            notes="\n".join(notes),
            units=[say([unit]) for unit in Structure(stored).units() if unit.text],
            position=lambda words: position_in(name, stored, stored.index(words)),
        )

    return read
