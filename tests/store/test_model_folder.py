import pytest

from fr_hpc import LocalVectorDB, StoreError
from fr_hpc.store import build
from tests.store import word_model


def test_other_weights_in_the_embedders_folder_need_and_get_a_new_index(tmp_path, monkeypatch):
    (model := tmp_path / "embedder").mkdir()
    monkeypatch.setitem(word_model.embedding._models, (str(model), None), word_model.Model())

    def index():
        documents = [{"id": "a", "text": "It is red."}]
        return build.build_store(tmp_path / "kb", documents, embedding_model=str(model)).revision

    (model / "model.safetensors").write_bytes(b"one")
    first = index()
    assert len(LocalVectorDB(tmp_path / "kb")) == 1
    (model / "model.safetensors").write_bytes(b"two")
    with pytest.raises(StoreError, match="have changed since the store"):
        LocalVectorDB(tmp_path / "kb")
    assert index() != first
    assert len(LocalVectorDB(tmp_path / "kb")) == 1
