"""Embeds a text as the sum of a random vector for each word: no torch, and no waiting."""

import functools
import random
import zlib
from types import SimpleNamespace

import numpy as np

from fr_hpc.store import embedding

NAME = "tests/words"


@functools.cache
def _vector(word, dimensions):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=dimensions)


class Model:
    device = SimpleNamespace(type="cpu")
    max_seq_length = 40

    def __init__(self, dimensions=32):
        self.dimensions = dimensions
        self.prompts = {}

    def get_embedding_dimension(self):
        return self.dimensions

    def tokenizer(self, texts, **_):
        return {"input_ids": [text.split() for text in texts]}

    def encode_document(self, texts, **_):
        return [
            sum(_vector(word, self.dimensions) for word in text.split() or "?") for text in texts
        ]

    encode_query = encode_document


def install():
    """For a process that a test starts."""
    embedding._models[NAME, None] = Model()


def made_up_documents(count, seed=0, most_sentences=8):
    chance = random.Random(seed)

    def sentence():
        words = (f"word{int(chance.paretovariate(0.4))}" for _ in range(chance.randint(4, 12)))
        return f"The {' '.join(words)} stands."

    return [
        {
            "id": f"d{n}",
            "text": " ".join(sentence() for _ in range(chance.randint(1, most_sentences))),
        }
        for n in range(count)
    ]
