"""Batched search in a big store, beside faiss's flat index and bm25s.

    python -m benchmarks.search [--chunks 100000 1000000] [--vectors-only]

All data is synthetic. Vectors lie in overlapping clusters, with the falling spectrum of real
embeddings; words follow Zipf's law. Queries are not embedded, on either side. Times are CPU seconds
on one thread, the least of interleaved rounds; the row of all cores is wall time. Ours include
reading each hit's text.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from unittest.mock import patch

import bm25s
import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from fr_hpc import LocalVectorDB
from fr_hpc.cores import usable_cores
from fr_hpc.store import Document
from fr_hpc.store.build import publish_segments
from fr_hpc.store.manifest import StoreFolder, digest
from fr_hpc.store.segment import Entry, write_entries

DIMENSIONS, TOPICS, SHARD_CHUNKS = 384, 2000, 20_000
VOCABULARY, CHUNK_WORDS, QUERY_WORDS, STOP_WORDS = 200_000, 60, 8, 30
QUERIES, K, ROUNDS = 256, 10, 3

OPEN = """
import sys
from fr_hpc import LocalVectorDB
LocalVectorDB(sys.argv[1], create=False)
"""


class Synthetic:
    """Makes up the corpus, and stands in for the embedding model of the queries."""

    gpu, unrelated_cosine = None, 0.0

    def __init__(self):
        self.random = np.random.default_rng(0)
        rotation, _ = np.linalg.qr(self.random.normal(size=(DIMENSIONS, DIMENSIONS)))
        self.axes = (rotation / np.sqrt(np.arange(DIMENSIONS) + 10)[:, None]).astype(np.float32)
        self.topics = self.random.standard_normal((TOPICS, DIMENSIONS), np.float32)
        frequencies = 1 / (np.arange(VOCABULARY) + STOP_WORDS)
        self.frequencies = frequencies / frequencies.sum()
        self.names = [f"w{number}" for number in range(VOCABULARY)]
        self.model = "synthetic/vectors"
        self.query_words = self.words(QUERIES, QUERY_WORDS)
        self.query_texts = [" ".join(words) for words in self.query_words]
        self.query_vectors = self.vectors(QUERIES)

    def vectors(self, count):
        own = self.random.standard_normal((count, DIMENSIONS), np.float32)
        vectors = (self.topics[self.random.integers(TOPICS, size=count)] + own) @ self.axes
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def words(self, count, length):
        drawn = self.random.choice(VOCABULARY, (count, length), p=self.frequencies)
        return [[self.names[number] for number in line] for line in drawn.tolist()]

    def encode(self, texts, query):
        return self.query_vectors[[self.query_texts.index(text) for text in texts]]


def build(path, chunks, data, chunk_words):
    """Our store and both baselines, of the same chunks."""
    folder = StoreFolder(path)
    folder.prepare()
    flat, corpus, names = faiss.IndexFlatIP(DIMENSIONS), [], []
    for first in range(0, chunks, SHARD_CHUNKS):
        count = min(SHARD_CHUNKS, chunks - first)
        vectors, words = data.vectors(count), data.words(count, chunk_words)
        entries = [
            Entry(Document(str(first + at), text), [(0, len(text))], vectors[at : at + 1])
            for at, text in enumerate(map(" ".join, words))
        ]
        names.append(digest(str(first)))
        write_entries(folder.staged / f"{names[-1]}.segment", entries)
        flat.add(vectors)
        corpus += words
    publish_segments(path, names, embedding_model=data.model)
    keywords = bm25s.BM25()
    keywords.index(corpus, show_progress=False)
    return flat, keywords


def opened(path, data):
    store = LocalVectorDB(path, create=False)
    store.embedder = data
    return store


def cpu_s(works):
    least = dict.fromkeys(works, float("inf"))
    for _ in range(ROUNDS):
        for name, work in works.items():
            start = time.process_time()
            work()
            least[name] = min(least[name], time.process_time() - start)
    return least


def wall_ms(work, threads):
    with patch.dict(os.environ, OMP_NUM_THREADS=str(threads)):
        return 1000 * min(timeit.repeat(work, number=1, repeat=ROUNDS)) / QUERIES


def recall(found, truth):
    pairs = zip(found, truth.tolist(), strict=True)
    return np.mean(
        [len({int(hit.document_id) for hit in hits} & {*rows}) / K for hits, rows in pairs]
    )


def opening_s(path):
    """Wall time of a new process that imports frhpc and opens the store."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", OPEN, path], check=True)
    return time.perf_counter() - start


def measure(path, chunks, vectors_only):
    data = Synthetic()
    flat, keywords = build(path, chunks, data, 1 if vectors_only else CHUNK_WORDS)
    exact, approximate = opened(path, data), opened(path, data)
    approximate.build_approximate_index()
    works = {
        "faiss": lambda: flat.search(data.query_vectors, K)[1],
        "exact": lambda: exact.query_many(data.query_texts, search_type="vector", k=K),
        "approximate": lambda: approximate.query_many(data.query_texts, search_type="vector", k=K),
    }
    if not vectors_only:
        works |= {
            "bm25s": lambda: keywords.retrieve(data.query_words, k=K, show_progress=False),
            "keyword": lambda: exact.query_many(data.query_texts, search_type="keyword", k=K),
            "hybrid": lambda: exact.query_many(data.query_texts, k=K),
        }
    ms = {name: 1000 * seconds / QUERIES for name, seconds in cpu_s(works).items()}
    truth = works["faiss"]()

    def row(work, baselines, ours, remark=""):
        baseline_ms = sum(ms[name] for name in baselines)
        cells = f"{' + '.join(baselines)}: {baseline_ms:.2f} ms a query | {ms[ours]:.2f} ms"
        ratio = f"{baseline_ms / ms[ours]:.2f} times as fast{remark}"
        print(f"| {work}, {chunks:,} chunks | {cells} | {ratio} |", flush=True)

    for name in ("exact", "approximate"):
        found = f", recall@{K} {recall(works[name](), truth):.3f}"
        row(f"{name.title()} vector search", ["faiss"], name, found)
    if not vectors_only:
        row("Keyword search", ["bm25s"], "keyword")
        ms["one thread"] = wall_ms(works["keyword"], 1)
        ms["all cores"] = wall_ms(works["keyword"], usable_cores())
        row(f"Keyword search on {usable_cores()} cores", ["one thread"], "all cores")
        row("Hybrid search", ["faiss", "bm25s"], "hybrid")
    opening = min(opening_s(path) for _ in range(ROUNDS))
    print(
        f"| Start Python and open, {chunks:,} chunks | under 1 s | {opening:.2f} s | |", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--vectors-only", action="store_true", help="one-word chunks: much quicker")
    arguments = parser.parse_args()
    # Left alone, faiss answers a batch of this size without BLAS, and nine times slower.
    faiss.cvar.distance_compute_blas_threshold = 0
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| Work (synthetic data) | Baseline | Ours | Ratio |\n| --- | --- | --- | --- |")
    for chunks in arguments.chunks:
        with threadpool_limits(1), tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), chunks, arguments.vectors_only)


if __name__ == "__main__":
    main()
