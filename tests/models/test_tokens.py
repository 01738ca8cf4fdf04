"""What spares a task process work changes no answer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from fr_hpc.models.tokens import WordByWord
from fr_hpc.store.manifest import DEFAULT_MODEL
from fr_hpc.validation.settings import NLI_MODELS
from tests.standins import tiny

PIECES = [
    " ",
    "  ",
    "\n",
    "\t",
    "\u00a0",
    "\u200b",
    "\u0301",
    "▁",
    "word",
    "U.S.",
    ". ",
    "3,5",
    "é",
    "東",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


@pytest.mark.parametrize("model", [NLI_MODELS["default"], DEFAULT_MODEL, None])
def test_word_by_word_gives_the_tokenizers_own_ids(model):
    backend = (
        AutoTokenizer.from_pretrained(model) if model else tiny.tokenizer()
    ).backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    quick = WordByWord(backend)
    assert quick._is_exact == bool(model)

    @settings(max_examples=200, derandomize=True, deadline=None, database=None)
    @given(TEXTS, TEXTS)
    def agree(passage, claim):
        [ours], theirs = quick.encode([(passage, claim)]), backend.encode(passage, claim)
        for field in ("ids", "type_ids", "sequence_ids"):
            assert list(getattr(ours, field)) == getattr(theirs, field)
        assert list(quick.encode([claim])[0].ids) == backend.encode(claim).ids

    agree()
