"""nDCG@10 of the default search, beside BM25 alone and vectors alone.

    python -m benchmarks.retrieval --data DIR [--store DIR] [--documents N]

DIR/scifact holds corpus.jsonl[.gz] and answers.jsonl, whose records carry `gold_sources`. Settings
are chosen on the "deciding" third of the claims; the "held-out" rest is what counts.

Without a store, the corpus is indexed in turns by frhpc and with the stock model in fp32, in CPU
seconds. N keeps every abstract that a claim names, and enough others to make so many.
"""

import argparse
import tempfile
import time
import zlib
from pathlib import Path

import bm25s
import numpy as np
import Stemmer

from fr_hpc import LocalVectorDB
from fr_hpc.records import read_documents, read_records
from fr_hpc.store.build import publish_segments, shards, write_segment
from fr_hpc.store.embedding import Embedder

DISCOUNTS = 1 / np.log2(np.arange(2, 12))
THRESHOLD = 0.3
CHARS_PER_TURN = 250_000  # Taking turns spreads a busy machine's noise evenly.


def is_deciding(record):
    """By first gold source, since a claim and its negation share one and must stay together."""
    return zlib.crc32(str(record["gold_sources"][0]).encode()) % 3 == 0


def ndcg(ranked, gold):
    top = list(dict.fromkeys(ranked))[:10]
    gain = sum(discount for each, discount in zip(top, DISCOUNTS, strict=False) if each in gold)
    return gain / DISCOUNTS[: len(gold)].sum()


def with_interval(values, sign=""):
    resampled = np.random.default_rng(0).choice(values, (2000, len(values))).mean(axis=1)
    low, high = np.percentile(resampled, [2.5, 97.5])
    return f"{values.mean():{sign}.3f} ({low:{sign}.3f} to {high:{sign}.3f})"


def plain_bm25(documents, texts):
    """bm25s as its README uses it, on whole documents."""
    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    model = bm25s.BM25()
    whole = [f"{each.get('title', '')} {each['text']}" for each in documents]
    model.index(bm25s.tokenize(whole, **options), show_progress=False)
    found, _ = model.retrieve(bm25s.tokenize(texts, **options), k=10, show_progress=False)
    return [[documents[at]["id"] for at in line] for line in found]


def report(store, documents, records):
    texts = [record["text"] for record in records]
    golds = list(map(gold_of, records))
    rankings = {"bm25s on whole documents": plain_bm25(documents, texts)}
    passing = {}
    for kind in ("keyword", "vector", "hybrid"):
        found = store.query_many(texts, search_type=kind, k=50)
        rankings[kind] = [[hit.document_id for hit in hits] for hits in found]
        passing[kind] = np.array(
            [
                any(hit.document_id in gold and hit.score >= THRESHOLD for hit in hits[:5])
                for hits, gold in zip(found, golds, strict=True)
            ]
        )
    scores = {name: np.array(list(map(ndcg, ranked, golds))) for name, ranked in rankings.items()}

    print(
        f"| Claims | Search | nDCG@10 (95%) | Hybrid's lead (95%) | Gold in top 5, {THRESHOLD}+ |"
    )
    print("| --- | --- | --- | --- | --- |")
    deciding = np.array([is_deciding(record) for record in records])
    for part, chosen in (("held-out", ~deciding), ("deciding", deciding)):
        for name, values in scores.items():
            lead = with_interval((scores["hybrid"] - values)[chosen], "+") * (name != "hybrid")
            passed = f"{passing[name][chosen].mean():.0%}" if name in passing else ""
            own = with_interval(values[chosen])
            print(f"| {chosen.sum()} {part} | {name} | {own} | {lead} | {passed} |")


class Stock(Embedder):
    def encode_chunks(self, texts):
        return self.load().encode_document(texts, batch_size=16, show_progress_bar=False)


def index_both(folder, documents, records):
    """Prints the speed and nDCG@10 of each, and returns our store."""
    embedders = {"stock": Stock(device="cpu"), "ours": Embedder(device="cpu")}
    seconds, segments = dict.fromkeys(embedders, 0.0), {name: [] for name in embedders}
    for embedder in embedders.values():
        write_segment(folder / "warm-up" / type(embedder).__name__, documents[:1], embedder)
    for shard in shards(documents, CHARS_PER_TURN):
        for name, embedder in embedders.items():
            before = time.process_time()
            segments[name].append(write_segment(folder / name, shard, embedder))
            seconds[name] += time.process_time() - before
    print(f"| {len(documents):,} abstracts | CPU seconds | Ratio | nDCG@10, vector | Hybrid |")
    print("| --- | --- | --- | --- | --- |")
    for name, spent in seconds.items():
        publish_segments(folder / name, segments[name])
        store = LocalVectorDB(folder / name, create=False)
        vector, hybrid = (mean_ndcg(store, records, kind) for kind in ("vector", "hybrid"))
        ratio = seconds["stock"] / spent
        print(f"| {name} | {spent:.0f} | {ratio:.2f} | {vector:.4f} | {hybrid:.4f} |")
    print()
    return store


def mean_ndcg(store, records, kind):
    found = store.query_many([record["text"] for record in records], search_type=kind, k=50)
    ranked = ([hit.document_id for hit in hits] for hits in found)
    return np.mean(list(map(ndcg, ranked, map(gold_of, records))))


def gold_of(record):
    return set(map(str, record["gold_sources"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--store", type=Path, help="a store already built from that corpus")
    parser.add_argument("--documents", type=int, metavar="N")
    arguments = parser.parse_args()
    folder = arguments.data / "scifact"
    documents = list(read_documents(sorted(folder.glob("corpus.jsonl*"))))
    records = [
        each for each in read_records([folder / "answers.jsonl"]) if each.get("gold_sources")
    ]
    if arguments.documents:
        named = set().union(*map(gold_of, records))
        documents.sort(key=lambda each: str(each["id"]) not in named)
        documents = documents[: max(arguments.documents, len(named))]
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.store:
            store = LocalVectorDB(arguments.store, create=False)
        else:
            store = index_both(Path(scratch), documents, records)
        report(store, documents, records)


if __name__ == "__main__":
    main()
