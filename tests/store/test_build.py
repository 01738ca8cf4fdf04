"""However a store came to be, and whatever searches it, the hits are those of a plain reference."""

import asyncio
import pickle

import bm25s
import faiss
import numpy as np
import pytest
import torch

from fr_hpc import LocalVectorDB, StoreError
from fr_hpc.loops import run_blocking
from fr_hpc.models import shared
from fr_hpc.store import approximate, build, earlier, keyword_search, search, vector_search
from fr_hpc.store.build import build_store, publish_segments, shards, write_segment
from fr_hpc.store.embedding import Embedder
from fr_hpc.store.manifest import describe
from fr_hpc.text.terms import terms
from tests.store.word_model import made_up_documents

DOCUMENTS = made_up_documents(150)
QUERIES = [each["text"] for each in made_up_documents(20, seed=1, most_sentences=1)]


def results(store, kinds=("vector", "keyword", "hybrid")):
    found = [store.query_many(QUERIES, search_type=kind, k=8) for kind in kinds]
    return [
        (hit.id, pytest.approx(hit.score, abs=1e-5)) for own in found for hs in own for hit in hs
    ]


def upsert(store, documents):
    store.upsert([each["text"] for each in documents], ids=[each["id"] for each in documents])


@pytest.fixture
def whole(tmp_path, words_model):
    build_store(tmp_path / "whole", DOCUMENTS, embedding_model=words_model)
    return LocalVectorDB(tmp_path / "whole")


@pytest.fixture
def edited(store):
    """The same documents as `whole`, in several segments and among deleted ones."""
    extras = [{**each, "id": f"extra{n}"} for n, each in enumerate(DOCUMENTS[:30])]
    for some in (extras + DOCUMENTS[:110], DOCUMENTS[100:140], DOCUMENTS[140:]):
        upsert(store, some)
    store.delete(each["id"] for each in extras)
    assert len(store._snapshot.views) == 3 and len(store._snapshot.dead_rows)
    return store


def test_shards_written_in_any_order_search_like_a_local_build(tmp_path, whole, words_model):
    path, pieces = tmp_path / "sharded", list(shards(DOCUMENTS, chars=9000))
    names = [write_segment(path, piece, Embedder(words_model)) for piece in reversed(pieces)][::-1]
    assert len(names) > 10 and write_segment(path, pieces[0], Embedder(words_model)) == names[0]
    with pytest.raises(StoreError, match="no store"):
        describe(path)

    info = publish_segments(path, names, embedding_model=words_model, corpus="abc")
    assert info == publish_segments(path, names, embedding_model=words_model, corpus="abc")
    assert (info.documents, info.corpus, describe(path)) == (150, "abc", info)
    assert results(LocalVectorDB(path)) == results(whole)


def test_edits_search_like_a_fresh_build(edited, whole):
    assert results(edited) == results(whole)


@pytest.mark.parametrize("scope", [None, [f"d{number}" for number in range(90, 150, 3)]])
def test_keyword_search_on_several_threads_finds_what_one_does(edited, monkeypatch, scope):
    def found():
        return [
            edited.query_many(QUERIES, search_type=kind, k=8, document_ids=scope)
            for kind in ("keyword", "hybrid")
        ]

    expected = found()
    monkeypatch.setattr(keyword_search, "_SCORES_A_THREAD", 1)
    monkeypatch.setattr(keyword_search, "usable_cores", lambda: 8)
    for allowed in (2, 3):
        monkeypatch.setenv("OMP_NUM_THREADS", str(allowed))
        assert len(keyword_search._shares(edited._snapshot.views, len(QUERIES))) == allowed
        assert found() == expected


@pytest.mark.parametrize("k", [1, 8, 1000])
def test_the_compiled_scan_of_a_big_store_gives_the_very_same_hits(edited, monkeypatch, k):
    def found():
        texts = [*QUERIES, "stands", "unknown"]  # every chunk ties on the one, and lacks the other
        return [edited.query_many(texts, search_type=kind, k=k) for kind in ("keyword", "hybrid")]

    expected = found()
    monkeypatch.setattr(keyword_search, "_SCANNED_FROM_CHUNKS", 0)
    monkeypatch.setattr(keyword_search._Asked, "scores", None)
    assert found() == expected


@pytest.mark.parametrize("kind", ["vector", "keyword", "hybrid"])
def test_queries_with_their_own_documents_find_what_each_does_alone(edited, monkeypatch, kind):
    many = [each["id"] for each in DOCUMENTS[60:]]
    scopes = [None, [], many, *([f"d{n}", f"d{149 - n}", f"d{n}"] for n in range(17))]
    together = edited.query_each(zip(QUERIES, scopes, strict=True), search_type=kind)
    monkeypatch.setattr(search, "_FEW_CHUNKS", 0)
    assert together == [
        edited.query(text, search_type=kind, document_ids=scope)
        for text, scope in zip(QUERIES, scopes, strict=True)
    ]
    assert [bool(hits) for hits in together[:4]] == [True, False, True, True]


def test_a_batch_finds_what_single_queries_do(whole):
    texts = [*QUERIES, "", QUERIES[0]]
    ids = [[hit.id for hit in hits] for hits in whole.query_many(texts)]
    assert ids == [[hit.id for hit in whole.query(text)] for text in texts]


def test_vector_search_is_exact(edited, monkeypatch):
    monkeypatch.setattr(vector_search, "_BLOCK_ROWS", 37)
    chunks = edited.query("all", search_type="vector", k=10_000)
    encode = edited.embedder.encode
    cosines = encode(QUERIES) @ encode([chunk.content for chunk in chunks]).T
    for line, hits in zip(cosines, edited.query_many(QUERIES, search_type="vector"), strict=True):
        found = encode([hit.content for hit in hits]) @ encode(QUERIES).T
        assert np.isclose(found.T, np.sort(line)[:-6:-1], atol=1e-5).all(axis=1).any()


def test_keyword_search_ranks_as_bm25s_does_on_the_whole_corpus(edited, monkeypatch):
    monkeypatch.setattr(keyword_search, "_IMAGINED_CHUNKS", 0)
    chunks = edited.query("all", search_type="vector", k=10_000)
    reference = bm25s.BM25(k1=0.6, b=0)
    reference.index([terms(chunk.content) for chunk in chunks], show_progress=False)
    for text in QUERIES:
        scores = reference.get_scores(list(set(terms(text))))
        by_id = dict(zip((chunk.id for chunk in chunks), scores, strict=True))
        found = [by_id[hit.id] for hit in edited.query(text, search_type="keyword")]
        assert found == pytest.approx(sorted(scores, reverse=True)[:5], rel=1e-4)


@pytest.mark.parametrize("free_bytes", [10**9, 0])
def test_half_precision_finds_the_same_and_gives_way_when_memory_is_short(
    edited, monkeypatch, free_bytes
):
    """torch's CPU stands in for the GPU."""
    expected = results(edited, ["vector"])
    monkeypatch.setattr(Embedder, "gpu", "cpu")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_bytes, 10**9))
    assert results(edited, ["vector"]) == expected
    assert bool(edited._snapshot.views[0].segment.on_gpus) == bool(free_bytes)


def test_a_host_has_its_supervisor_embed_and_hold_the_vectors(edited, monkeypatch):
    """This process plays both, and torch's CPU stands in for the GPU."""
    expected, served = results(edited), set()

    async def call(key, rows):
        served.add(key[0].__name__)
        return await shared.serve(*pickle.loads(pickle.dumps((key, rows))))

    async def own_loop():
        return asyncio.get_running_loop()

    monkeypatch.setattr(shared, "_owner", shared.Owner(call, run_blocking(own_loop()), True))
    monkeypatch.setattr(Embedder, "gpu", "cpu")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (10**9, 10**9))
    hosted = LocalVectorDB(edited.path)
    assert results(hosted) == expected and served == {"_Encoder", "_SharedVectors"}
    assert not any(view.segment.on_gpus for view in hosted._snapshot.views)


def test_a_rebuild_replaces_the_contents_and_the_revision_follows_them(tmp_path, words_model):
    def built(documents):
        return build_store(tmp_path, documents, embedding_model=words_model, corpus="abc")

    first = built(DOCUMENTS[:5])
    assert built(DOCUMENTS[5:8]).revision != first.revision
    assert len(LocalVectorDB(tmp_path)) == 3
    assert built(DOCUMENTS[:5]) == first
    LocalVectorDB(tmp_path).delete("d0")
    assert describe(tmp_path).revision != first.revision and describe(tmp_path).corpus is None


def test_a_rebuild_mends_a_damaged_store(whole, words_model):
    expected = results(whole)
    next((whole.path / "data").iterdir()).write_bytes(b"")
    build_store(whole.path, DOCUMENTS, embedding_model=words_model)
    assert results(LocalVectorDB(whole.path)) == expected


def test_an_interrupted_build_embeds_only_what_is_left(tmp_path, words_model, monkeypatch):
    def interrupted():
        yield from DOCUMENTS[:25]
        raise KeyboardInterrupt

    monkeypatch.setattr(build, "shards", lambda documents, _=None: shards(documents, 8000))
    with pytest.raises(KeyboardInterrupt):
        build_store(tmp_path, interrupted(), embedding_model=words_model)
    embedded, done, embed = [], [], earlier.embed
    monkeypatch.setattr(
        earlier, "embed", lambda some, *by: embedded.extend(some) or embed(some, *by)
    )
    info = build_store(tmp_path, DOCUMENTS[:30], embedding_model=words_model, progress=done.append)
    assert (len(embedded), sum(done), info.documents) == (10, 30, 30)


def test_a_missing_shard_is_never_published(whole, words_model):
    with pytest.raises(StoreError, match=r"shard 0{32} is no longer"):
        publish_segments(whole.path, ["0" * 32], embedding_model=words_model)
    assert describe(whole.path).documents == 150


def test_the_approximate_index_finds_nearly_all_and_follows_edits(
    tmp_path, words_model, monkeypatch
):
    documents = made_up_documents(2500, most_sentences=2)
    build_store(tmp_path, documents, embedding_model=words_model)
    expected = results(LocalVectorDB(tmp_path), ["vector"])
    with monkeypatch.context() as as_released:
        as_released.setattr(approximate, "_take_lists", lambda _: {})
        info = build_store(tmp_path, documents, embedding_model=words_model, approximate=True)
    store = LocalVectorDB(tmp_path)
    found = results(store, ["vector"])
    assert info.approximate and np.mean([hit in expected for hit in found]) > 0.9

    store.build_approximate_index()
    assert results(store, ["vector"]) == found
    # faiss holds only the trained index, and reads the lists from our array.
    arrays = store._snapshot.approximate._arrays
    lists = store._snapshot.approximate._index.invlists
    first_codes = faiss.rev_swig_ptr(lists.get_codes(int(arrays["list_sizes"].argmax())), 1)
    assert np.shares_memory(first_codes, arrays["lists"])
    assert faiss.deserialize_index(arrays["faiss"]).ntotal == 0

    store.upsert("quite new", ids="new")
    assert store.query("quite new", search_type="vector")[0].document_id == "new"
    store.delete(each["id"] for each in documents[3:])
    assert {hit.document_id for hit in store.query(QUERIES[0])} == {"d0", "d1", "d2", "new"}

    upsert(store, documents)
    store.build_approximate_index()
    assert len(store._snapshot.dead_rows) == 0
    assert np.mean([hit in expected for hit in results(store, ["vector"])]) > 0.9


@pytest.mark.parametrize(("workers", "count"), [(1, 1), (2, 2), (16, 16), (1000, 50)])
def test_a_small_corpus_has_a_shard_for_each_worker(workers, count):
    documents = [{"id": n, "text": "x" * 1000} for n in range(5000)]
    made = list(build.shards_for(workers, documents))
    assert len(made) == count and [each for shard in made for each in shard] == documents
