import math
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fr_hpc import InputError, LocalVectorDB, SettingsError, StoreError
from fr_hpc.store import Document, edits
from tests.store.word_model import made_up_documents

KINDS = ["vector", "keyword", "hybrid"]


def test_documents_are_kept_replaced_and_deleted(store):
    metadata = {"year": 1889, "tags": ["iron"], "title": "Tower"}
    assert store.upsert(["old", "two", ""], ids=["a", 2, "empty"]) == ["a", "2", "empty"]
    store.upsert("new", ids="a", metadata=metadata)
    assert store.delete([2, "never there"]) == 1

    reopened = LocalVectorDB(store.path)
    assert (reopened.name, len(reopened)) == ("kb", 2)
    assert reopened.get(["a", "empty"]) == [
        Document("a", "new", "Tower", metadata),
        Document("empty", ""),
    ]
    assert "a" in reopened and 2 not in reopened and None not in reopened
    assert [(hit.id, hit.metadata) for hit in reopened.query("old two new")] == [("a:0", metadata)]


TEXTS = st.sampled_from(["", "the", "fox", "A fox ran off. " * 20])


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.dictionaries(st.sampled_from("abcdefgh"), TEXTS) | st.text("abcd"), max_size=8))
def test_a_store_behaves_like_a_dict(tmp_path_factory, words_model, monkeypatch, writes):
    monkeypatch.setattr(edits, "_FULL_CHUNKS", 4)
    store, expected = LocalVectorDB(tmp_path_factory.mktemp("kb"), embedding_model=words_model), {}
    for write in writes:
        if isinstance(write, dict):
            store.upsert(write.values(), ids=write.keys())
            expected |= write
        else:
            assert store.delete(list(write)) == len(expected.keys() & set(write))
            expected = {key: text for key, text in expected.items() if key not in write}
        assert len(store) == len(expected)
        assert [each.content for each in store.get(expected.keys())] == list(expected.values())
        for kind, word in (("hybrid", ""), ("keyword", "fox")):
            found = {hit.document_id for hit in store.query("fox", search_type=kind, k=99)}
            assert found == {key for key, text in expected.items() if text and word in text}


def test_the_same_text_without_an_id_is_stored_once(store):
    first, second = store.upsert(["same", "same"])
    assert store.upsert("same") == [first] == [second]
    assert len(store) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_to_search_or_to_search_for_finds_nothing(store, kind):
    assert store.query("cats", search_type=kind) == []
    store.upsert(" \n", ids="blank")
    assert store.query("cats", search_type=kind) == []
    store.upsert(["the", "cats"], ids=["no terms", "cats"])
    assert store.query(" ", search_type=kind) == []
    assert store.query("cats", search_type=kind, document_ids=[]) == []
    assert store.query("cats", search_type=kind, k=10**9)[0].document_id == "cats"
    store.delete(["blank", "no terms", "cats"])
    assert store.query("cats", search_type=kind) == []


@pytest.mark.parametrize("kind", KINDS)
def test_hits_are_spans_of_their_documents_best_first(store, kind):
    store.upsert(f"Café 東京 😀 \ud800. {each['text']}" for each in made_up_documents(30))
    hits = store.query("word1 word2 word7", search_type=kind, k=25)
    assert len({hit.id for hit in hits}) == 25
    assert any(hit.start > 0 for hit in hits)
    assert all(
        store.get(hit.document_id).content[hit.start : hit.end] == hit.content for hit in hits
    )
    scores = [hit.score for hit in hits]
    assert scores == sorted(scores, reverse=True) and 0 <= scores[-1] < scores[0] <= 1
    assert store.query("word1 word2 word7", search_type=kind, k=25, score_threshold=scores[3]) == [
        hit for hit in hits if hit.score >= scores[3]
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_scoped_search_finds_what_hundreds_of_better_hits_would_hide(store, kind):
    store.upsert(f"red fox {n}" for n in range(300))
    store.upsert("one fox among many other animals here", ids="weak")
    hits = store.query("red fox", search_type=kind, k=2, document_ids=["weak", "weak"])
    assert [hit.document_id for hit in hits] == ["weak"]


def test_whole_documents_can_be_returned(store):
    long = "The red fox runs far. " * 200
    store.upsert([long, "A fox.", "A hen."], ids=["long", "short", "other"])
    hits = store.query("red fox", search_type="keyword", return_type="documents", k=2)
    assert [(hit.id, hit.content) for hit in hits] == [("long", long), ("short", "A fox.")]


def test_keyword_search_reads_chinese_and_japanese(store):
    store.upsert(
        ["北京是中国的首都。", "富士山は日本で一番高い山です。", "長江很長。"], ids=[1, 2, 3]
    )
    found = store.query_many(
        ["中国的首都", "日本一高い山"], search_type="keyword", score_threshold=0.3
    )
    assert [[hit.document_id for hit in hits] for hits in found] == [["1"], ["2"]]


def test_keyword_search_needs_no_model(store):
    store.upsert("Cats purr.")
    program = (
        "import sys; from fr_hpc import LocalVectorDB\n"
        "assert LocalVectorDB(sys.argv[1]).query('cat', search_type='keyword')\n"
        "assert not {'torch', 'faiss'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, store.path]).returncode == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda db: db.get("nope"), InputError, "no document 'nope'"),
        (lambda db: db.query("x", document_ids=["a", "nope"]), InputError, "no document 'nope'"),
        (lambda db: db.query("x", search_type="hybird"), SettingsError, "Did you mean 'hybrid'"),
        (lambda db: db.query("x", return_type="rows"), SettingsError, "chunks, documents"),
        (lambda db: db.query("x", k=0), SettingsError, "at least 1"),
        (lambda db: db.query("x", score_threshold=math.nan), SettingsError, "within 0 to 1"),
        (lambda db: db.query(None), InputError, "must be a string"),
        (lambda db: db.upsert(["x", b"y"]), InputError, "not bytes"),
        (lambda db: db.upsert(["x", "y"], ids="ab"), InputError, "got 1 for 2"),
        (lambda db: db.upsert(["x", "y"], ids=[1, "1"]), InputError, "'1' is given more than once"),
        (lambda db: db.upsert(["x"], ids=[None]), InputError, "non-empty string or an integer"),
        (lambda db: db.upsert(["x"], metadata=["tag"]), InputError, "must be a dict"),
        (lambda db: db.upsert(["x"], metadata=[{"a": {1}}]), InputError, "must be JSON"),
    ],
)
def test_a_bad_call_is_explained_and_changes_nothing(store, call, error, message):
    store.upsert("text", ids="a")
    with pytest.raises(error, match=message):
        call(store)
    assert len(LocalVectorDB(store.path)) == 1


def test_another_embedding_model_is_refused(store):
    with pytest.raises(StoreError, match="made with the embedding model 'tests/words', not 'a/b'"):
        LocalVectorDB(store.path, embedding_model="a/b")


def test_a_model_that_changed_behind_its_name_is_refused(store):
    store.upsert("text")
    store.embedder.load().dimensions = 8
    for call in (store.query, store.upsert):
        with pytest.raises(StoreError, match=r"32 dimensions.* now gives 8"):
            call("more")


def test_a_missing_store_is_not_created_unless_asked(tmp_path):
    with pytest.raises(StoreError, match=r"no store at .*frhpc index"):
        LocalVectorDB(tmp_path / "typo", create=False)
    assert list(tmp_path.iterdir()) == []
