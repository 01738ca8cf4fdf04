import pytest

from fr_hpc import LocalVectorDB
from tests.store import word_model


@pytest.fixture
def words_model(monkeypatch):
    """The name of an instant embedding model, for tests that write a store many times."""
    monkeypatch.setitem(word_model.embedding._models, (word_model.NAME, None), word_model.Model())
    return word_model.NAME


@pytest.fixture
def store(tmp_path, words_model):
    return LocalVectorDB(tmp_path / "kb", embedding_model=words_model)
