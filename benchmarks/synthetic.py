"""A made-up corpus of any size, and claims about it, for benchmarks that can't embed a real one.

Each chunk has a topic. Its vector lies near the topic's, with the falling spectrum of real
embeddings. Its words follow Zipf's law: a quarter over the topic's own words, the rest over all.
A claim takes most of its words from one chunk, and its vector has a cosine of 0.7 with that one's.
"""

from unittest.mock import patch

import numpy as np
from scipy.sparse import coo_array

DIMENSIONS, TOPICS, SHARD_CHUNKS = 384, 2000, 20_000
VOCABULARY, TOPIC_WORDS, CHUNK_WORDS, STOP_WORDS = 500_000, 2000, 80, 30
CLAIMS, CLAIM_WORDS, OTHER_WORDS = 256, 7, 3
MODEL = "synthetic/vectors"


class Corpus:
    """Also stands in for the embedding model of its claims."""

    model, gpu, unrelated_cosine = MODEL, None, 0.0

    def __init__(self):
        random = np.random.default_rng(0)
        rotation, _ = np.linalg.qr(random.normal(size=(DIMENSIONS, DIMENSIONS)))
        self.axes = (rotation / np.sqrt(np.arange(DIMENSIONS) + 10)[:, None]).astype(np.float32)
        self.topics = random.standard_normal((TOPICS, DIMENSIONS), np.float32)
        self.topic_words = zipf(random, VOCABULARY, 300, (TOPICS, TOPIC_WORDS))
        self.names = np.array([f"w{number}" for number in range(VOCABULARY)], object)
        self.claims = {}

    def shard(self, first, count):
        """The vectors and the word numbers of `count` chunks."""
        random = np.random.default_rng([1, first])
        topics = random.integers(TOPICS, size=count)
        own = random.standard_normal((count, DIMENSIONS), np.float32)
        words = zipf(random, VOCABULARY, STOP_WORDS, (count, CHUNK_WORDS))
        topical = zipf(random, TOPIC_WORDS, 2, (count, CHUNK_WORDS // 4))
        words[:, : topical.shape[1]] = self.topic_words[topics[:, None], topical]
        return unit((self.topics[topics] + own) @ self.axes), words

    def write(self, path, chunks):
        from fr_hpc.store import Document, bm25
        from fr_hpc.store.build import publish_segments
        from fr_hpc.store.manifest import StoreFolder, digest
        from fr_hpc.store.segment import Entry, write_entries

        folder, names = StoreFolder(path), []
        folder.prepare()
        for first in range(0, chunks, SHARD_CHUNKS):
            vectors, words = self.shard(first, min(SHARD_CHUNKS, chunks - first))
            entries = [
                Entry(Document(str(first + at), text), [(0, len(text))], vectors[at : at + 1])
                for at, text in enumerate(map(" ".join, self.names[words].tolist()))
            ]
            names.append(digest(str(first)))
            # Counting the words as numbers gives the same postings in a fraction of the time.
            with patch.object(bm25, "index", return_value=self.postings(words, bm25._K1)):
                write_entries(folder.staged / f"{names[-1]}.segment", entries)
        publish_segments(path, names, embedding_model=MODEL)

    def postings(self, words, k1):
        used, rows = np.unique(words.ravel(), return_inverse=True)
        columns = np.arange(len(words)).repeat(CHUNK_WORDS)
        counts = coo_array((np.ones(words.size), (rows, columns))).tocsr()
        counts.data *= (1 + k1) / (counts.data + k1)
        return self.names[used].tolist(), counts

    def make_claims(self, store):
        random = np.random.default_rng(2)
        for number in random.integers(len(store), size=CLAIMS).tolist():
            words = random.choice(store.get(number).content.split(), CLAIM_WORDS, replace=False)
            others = self.names[zipf(random, VOCABULARY, STOP_WORDS, OTHER_WORDS)]
            vector = store._snapshot.views[number // SHARD_CHUNKS].segment.vectors
            noise = unit(random.standard_normal((1, DIMENSIONS), np.float32) @ self.axes)
            self.claims[" ".join([*words, *others])] = unit(vector[number % SHARD_CHUNKS] + noise)
        return list(self.claims)

    def encode(self, texts, query):
        return np.concatenate([self.claims[text] for text in texts])


def zipf(random, count, skipped, shape):
    """Ranks below `count`, each as frequent as 1 / (rank + skipped)."""
    return (skipped * (1 + count / skipped) ** random.random(shape) - skipped).astype(int)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
