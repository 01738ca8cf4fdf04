"""What scores mean, with the real embedding model."""

import pytest

from fr_hpc import LocalVectorDB

FACTS = {
    "tower": "The Eiffel Tower in Paris is 330 metres tall. It was completed in 1889.",
    "bees": "Honey bees tell each other where flowers are by a waggle dance.",
    "water": "At sea level, pure water boils at 100 degrees Celsius.",
}
CLAIMS = {
    "The Eiffel Tower is 330 metres tall.": "tower",
    "The Eiffel Tower was finished in 1925.": "tower",
    "Bees dance to show where flowers are.": "bees",
    "Water boils at 50 degrees.": "water",
}
NONSENSE = ["xqzv plorb wug snarf", "Purple spreadsheets juggle tall invoices on Tuesday", "the of"]

pytestmark = pytest.mark.parametrize("kind", ["vector", "keyword", "hybrid"])


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    small, large = LocalVectorDB(folder / "small"), LocalVectorDB(folder / "large")
    large.upsert(f"Bus {n} stops at gate {n % 17}." for n in range(400))
    for store in (small, large):
        store.upsert(FACTS.values(), ids=FACTS.keys())
    return small, large


def test_relevant_chunks_pass_the_threshold_and_nonsense_does_not(stores, kind):
    for store in stores:
        found = store.query_many(list(CLAIMS), search_type=kind, score_threshold=0.3)
        assert [[hit.document_id for hit in hits] for hits in found] == [
            [d] for d in CLAIMS.values()
        ]
        assert store.query_many(NONSENSE, search_type=kind, score_threshold=0.3) == [[], [], []]


def test_a_score_is_the_same_whatever_else_is_found_or_stored(stores, kind):
    small, large = stores
    for claim, source in CLAIMS.items():
        score = large.query(claim, search_type=kind, k=1)[0].score
        scoped = large.query(claim, search_type=kind, k=50, document_ids=[source])[0].score
        assert scoped == pytest.approx(score, abs=1e-5)
        assert small.query(claim, search_type=kind)[0].score == pytest.approx(score, abs=0.02)


def test_a_subject_that_every_document_shares_still_counts(tmp_path, kind):
    store = LocalVectorDB(tmp_path)
    store.upsert(f"The Eiffel Tower {fact}." for fact in ("is iron", "has lifts", "is 330 m tall"))
    assert store.query("The Eiffel Tower is very high.", search_type=kind, score_threshold=0.3)


def test_the_title_and_the_end_of_a_long_document_are_searched(tmp_path, kind):
    store = LocalVectorDB(tmp_path)
    texts = ["The bus was late again. " * 120 + "Penguins huddle to survive the Antarctic winter."]
    store.upsert([*texts, "She was born in 1867.", "He was born in 1879."], ids=["long", "c", "e"])
    store.upsert("She was born in 1867.", ids="titled", metadata={"title": "Marie Curie"})
    assert "Penguins" in store.query("penguins in winter", search_type=kind)[0].content
    hit = store.query("When was Marie Curie born?", search_type=kind)[0]
    assert (hit.document_id, hit.title, hit.content) == (
        "titled",
        "Marie Curie",
        store.get("c").content,
    )
