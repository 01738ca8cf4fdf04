"""A changed corpus embeds only what changed, and gives the store that a fresh build would."""

import random

import pytest

from fr_hpc.store.build import build_store
from fr_hpc.store.embedding import Embedder
from tests.store.word_model import made_up_documents


@pytest.fixture
def build(tmp_path, words_model, monkeypatch):
    texts, real = [], Embedder.encode_chunks
    monkeypatch.setattr(Embedder, "encode_chunks", lambda e, new: texts.extend(new) or real(e, new))

    def build(name, documents):
        texts.clear()
        build_store(tmp_path / name, documents, embedding_model=words_model)
        return [file.read_bytes() for file in (tmp_path / name).glob("data/*")], set(texts)

    return build


@pytest.mark.parametrize("seed", range(5))
def test_edits_additions_deletions_and_new_ids(build, seed):
    chance, documents = random.Random(seed), made_up_documents(30, seed, most_sentences=20)
    documents.append({"id": "empty", "text": ""})
    _, held = build("kb", documents)
    edited, renamed, titled = chance.sample(documents[:30], 3)
    edited["text"] = edited["text"].replace("stands", "falls", 1)
    renamed["id"], titled["title"] = "renamed", "A title"
    documents.insert(
        chance.randrange(30), {"id": "new", "text": "A new one.", "metadata": {"a": 1}}
    )
    documents.pop(chance.randrange(30))
    (again, embedded), (fresh, needed) = build("kb", documents), build("fresh", documents)
    assert again == fresh
    assert embedded == needed - held
    assert build("kb", documents[1:])[1] == set()


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("fr_hpc.models.weights.version", lambda _: "new"),
        (f"{Embedder.__module__}.Embedder.gpu", "cuda"),
    ],
)
def test_other_weights_or_another_device_embed_everything(build, monkeypatch, name, other):
    documents = made_up_documents(5)
    build("kb", documents)
    monkeypatch.setattr(name, other)
    assert build("kb", documents[1:]) == build("fresh", documents[1:])
