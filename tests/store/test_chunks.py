import numpy as np
import pytest

from fr_hpc import BackendError
from fr_hpc.store.chunks import cut
from fr_hpc.store.embedding import Embedder
from fr_hpc.store.manifest import DEFAULT_MODEL
from fr_hpc.text.units import split_sentences

PROSE = " ".join(f"Lock number {n} on the canal lifts boats by {n} feet." for n in range(90))


@pytest.mark.parametrize("title", ["", "Canals", "A title that never ends " * 200], ids=len)
@pytest.mark.parametrize(
    "text",
    [
        PROSE,
        "no full stop " * 900,
        "東京大阪" * 700,
        "x" * 9000,
        "a" + " " * 9000 + "b",
        "é\ud800 😀",
    ],
    ids=["prose", "giant sentence", "unspaced", "giant word", "white space", "odd characters"],
)
def test_chunks_hold_all_the_text_and_fit_the_models_window(text, title):
    embedder = Embedder()
    chunks = cut(text, title, embedder)
    kept = "".join(text[chunk.start : chunk.end] for chunk in chunks)
    assert kept.replace(" ", "") == text.replace(" ", "")
    assert max(embedder.count_tokens([chunk.embedded for chunk in chunks])) <= 254
    assert all(chunk.embedded.startswith(title[:20]) for chunk in chunks)


def test_chunks_are_whole_sentences_and_of_about_equal_size():
    chunks = cut(PROSE, "", Embedder())
    starts, ends = zip(*split_sentences(PROSE), strict=True)
    assert all(chunk.start in starts and chunk.end in ends for chunk in chunks)
    sizes = [chunk.end - chunk.start for chunk in chunks]
    assert len(sizes) > 3 and min(sizes) > max(sizes) / 2


def test_vectors_have_unit_length_and_one_model_serves_every_spelling():
    short = Embedder("all-MiniLM-L6-v2")
    vectors = short.encode(["A cat.", "", "\ud800"])
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert short.encode([]).shape == (0, 384)
    assert short.load() is Embedder(DEFAULT_MODEL).load()


def test_a_family_that_needs_prompts_gets_them(tmp_path):
    plain = Embedder()
    plain.load().save(str(tmp_path / "e5-small-v2"), create_model_card=False)
    prompted = Embedder(str(tmp_path / "e5-small-v2"))
    query, passage = plain.encode(["query: cats", "passage: cats"])
    assert prompted.encode(["cats"], query=True)[0] == pytest.approx(query, abs=1e-4)
    assert prompted.encode(["cats"])[0] == pytest.approx(passage, abs=1e-4)
    assert prompted.window_tokens == plain.window_tokens - 2


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(BackendError, match=r"Can't load the embedding model .*gone"):
        Embedder(str(tmp_path / "gone")).load()


def test_chunks_are_embedded_in_int8_and_nearly_as_in_fp32():
    texts = [PROSE[:900], "Short."]
    cosines = (Embedder().encode_chunks(texts) * Embedder().encode(texts)).sum(1)
    assert all(0.995 < cosine < 0.99999 for cosine in cosines)
