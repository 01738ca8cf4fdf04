"""Claims a second with the embedded models, beside a plain sentence-transformers pipeline.

    python -m benchmarks.embedded --data DIR [--stores DIR] [--limit N]

DIR holds scifact/. The baseline judges the five nearest whole abstracts with the fast preset's
models, and lets any contradiction win. Loading and indexing are left out on both sides, and times
are CPU seconds. Macro-F1 needs some hundreds of claims to mean much.
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import torch
from sentence_transformers import CrossEncoder

from benchmarks.labelled import check_all, documents_of, records_of, store_of
from fr_hpc import FactChecker
from fr_hpc.reports.scoring.accuracy import score
from fr_hpc.tasks.factcheck.rows import ResultRow
from fr_hpc.validation.settings import NLI_MODELS

CLAIMS_PER_TURN = 10


class Plain:
    def __init__(self, store, documents):
        self.store = store
        self.abstracts = {each["id"]: f"{each['title']} {each['text']}" for each in documents}
        options = {"model_kwargs": {"dtype": torch.float32}, "max_length": 512}
        self.model = CrossEncoder(NLI_MODELS["fast"], **options)

    def __call__(self, records):
        pairs = []
        found = self.store.query_many([r["text"] for r in records], search_type="vector", k=20)
        for record, hits in zip(records, found, strict=True):
            nearest = list(dict.fromkeys(hit.document_id for hit in hits))[:5]
            pairs += [(self.abstracts[name], record["text"]) for name in nearest]
        said = defaultdict(set)
        # Small batches pad less, which is the baseline's best case on a CPU.
        for (_, claim), logits in zip(pairs, self.model.predict(pairs, batch_size=4), strict=True):
            said[claim].add(self.model.model.config.id2label[int(logits.argmax())])
        return [self.row(record, said[record["text"]]) for record in records]

    @staticmethod
    def row(record, labels):
        polarity = "supports" if "entailment" in labels else "unrelated"
        if "contradiction" in labels:
            polarity = "contradicts"
        claim = {"polarity": polarity, "evidence": [], "source_id": None}
        return {"id": record["id"], "status": "ok", "claims": [claim], "input": record}


def embedded(store, preset):
    checker = FactChecker(store, preset=preset)
    checker.load()
    return lambda records: check_all(checker, records)


def report(pipelines, records):
    seconds, rows = Counter(), defaultdict(list)
    for start in range(0, len(records), CLAIMS_PER_TURN):
        for name, pipeline in pipelines.items():
            before = time.process_time()
            rows[name] += pipeline(records[start : start + CLAIMS_PER_TURN])
            seconds[name] += time.process_time() - before
    print(f"| {len(records)} claims | Claims a CPU second | Ratio | Macro-F1 (95%) |")
    print("| --- | --- | --- | --- |")
    for name, spent in seconds.items():
        rate, ratio = len(records) / spent, seconds["plain"] / spent
        macro_f1 = score(map(ResultRow.from_dict, rows[name])).claims.macro_f1
        print(f"| {name} | {rate:.2f} | {ratio:.1f} | {macro_f1} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--stores", type=Path, help="where to keep the store for next time")
    parser.add_argument("--limit", type=int, default=100, help="claims")
    arguments = parser.parse_args()
    folder = arguments.data / "scifact"
    with tempfile.TemporaryDirectory() as scratch:
        store = store_of(folder, arguments.stores or Path(scratch))
        pipelines = {
            "plain": Plain(store, documents_of(folder)),
            "default preset": embedded(store, "default"),
            "fast preset": embedded(store, "fast"),
        }
        report(pipelines, records_of(folder, limit=arguments.limit))


if __name__ == "__main__":
    main()
