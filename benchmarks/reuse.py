"""A second pass against the first: `python -m benchmarks.reuse [run] [index] [submit]`.

`run` and `index` use the real models, unless `--tiny` makes them near-free.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

import fr_hpc
from benchmarks.tiny_models import EMBEDDER, write_tiny_models
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.leases import take_lease
from fr_hpc.runs.state.versions import basis_of
from fr_hpc.runs.task import load_task
from fr_hpc.runs.worker.attempt import Attempt
from fr_hpc.schedulers import Site
from fr_hpc.store.embedding import Embedder
from tests.support import write_jsonl

FACTS = (
    "{name} was opened in {year}, after {n} months of building work.",
    "The main hall of {name} seats {n}0 visitors.",
    "A staff of {n} people keeps {name} open throughout the winter.",
    "The nearest railway station is {n} kilometres from {name}.",
    "In {year} a storm tore the roof off {name}.",
    "Tickets for {name} cost {n} euros, and children go free.",
    "The garden behind {name} has {n} kinds of apple tree.",
    "The library of {name} lends {n}00 books a month.",
)


def documents(count, chance):
    def lines():
        name = "".join(chance.choice("bdklmnrstv") + chance.choice("aeiou") for _ in range(4))
        name = f"{name.title()} {chance.choice(['Castle', 'Museum', 'Abbey', 'Theatre'])}"
        numbers = ({"year": chance.randint(1800, 2000), "n": chance.randint(2, 99)} for _ in FACTS)
        return [fact.format(name=name, **own) for fact, own in zip(FACTS, numbers, strict=True)]

    return [{"id": f"d{n}", "text": "\n".join(lines())} for n in range(count)]


def edit_one(corpus):
    edited = corpus[len(corpus) // 2]
    edited["text"] = edited["text"].replace("children go free", "children pay half")


def second_run(folder, options, embedder):
    """Each answer has two sentences of a document, and one in five a wrong number."""
    chance = random.Random(0)
    corpus = documents(options.answers, chance)
    answers = []
    for number in range(options.answers * 21 // 20):
        text = " ".join(chance.sample(chance.choice(corpus)["text"].splitlines(), 2))
        wrong = text.translate(str.maketrans("1234567", "1345678"))
        answers.append({"id": number, "text": text if number % 5 else wrong})
    settings = {"corpus": folder / "docs.jsonl", "embedding_model": embedder}
    settings |= {"nli_model": folder / "judge"} if options.tiny else {"preset": options.preset}

    def run(name, answers, **told):
        write_jsonl(folder / "docs.jsonl", corpus)
        file, path = write_jsonl(folder / "answers.jsonl", answers), folder / name
        told |= {"scheduler": "local", "factcheck": settings}
        fr_hpc.submit(input=file, run=path, settings=told, wait=True)
        timings = [
            json.loads(file.read_text())
            for file in (path / "timings.json", path / "index/timings.json")
        ]
        useful = [3600 * each["worker_hours"]["useful"] for each in timings]
        print(f"The {name} run: {useful[0]:.1f} s to check, and {useful[1]:.1f} s to index.")
        return sum(useful)

    first_s = run("first", answers[: options.answers])
    edit_one(corpus)
    second_s = run("second", answers, reuse=folder / "first")
    reused = json.loads((folder / "second/summary.json").read_text())["reused"]
    print(
        f"{options.answers:,} answers: {first_s:.1f} s of useful time, with the index. With 5% "
        f"more and an edited document: {second_s:.1f} s. Ratio: {second_s / first_s:.3f}. {reused}"
    )


def second_index(folder, options, embedder):
    corpus, file = documents(options.documents, random.Random(0)), folder / "corpus.jsonl"
    index = {"index.store": str(folder / "kb"), "index.embedding_model": embedder}
    task = load_task(load_job(None, index | {"task": "index", "input": [str(file)]}, Site()))

    def cpu_s(work, *args):
        began = time.process_time()
        work(*args)
        return time.process_time() - began

    def build_s():
        write_jsonl(file, corpus)
        return cpu_s(task.build_here, lambda _: None)

    load_s = cpu_s(Embedder(embedder).encode_chunks, ["A first chunk."])
    first_s = build_s()
    edit_one(corpus)
    second_s = build_s()
    print(
        f"{len(corpus):,} documents: {first_s:.1f} s of CPU. With one line edited: "
        f"{second_s:.2f} s. Ratio: {second_s / first_s:.3f}. With {load_s:.1f} s in both "
        f"to import and load the model: {(second_s + load_s) / (first_s + load_s):.3f}."
    )


def second_submit(folder, options, _):
    """Of a made-up run, whose rows have 2 kB and ten replies each."""
    records = ({"text": f"It is {n}.", "contexts": ["It is."]} for n in range(options.records))
    file = write_jsonl(folder / "many.jsonl", records)
    run = Run.open(fr_hpc.submit(input=file, run=folder / "many", scheduler="local", dry_run=True))
    task, basis = load_task(run.job), basis_of(run)
    for slice_ in range(run.slices):
        take_lease(run, slice_, 1, "benchmark")
        attempt = Attempt(run, task, slice_, 1, basis)
        for position in sorted(attempt.left):
            replies = {os.urandom(12).hex(): [0.91234567, 0.0123456, 0.07530873] for _ in range(10)}
            row = {"id": attempt.history.id_at(position), "status": "ok", "rest": "word " * 400}
            attempt.save_replies(position, 0, msgspec.json.encode(replies))
            attempt.save_row(position, msgspec.json.encode(row) + b"\n")
        attempt.close({})

    def submit(*flags):
        words = ["submit", "--input", file, "--run", folder / "again", "--dry-run", *flags]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([sys.executable, "-m", "fr_hpc", *words], **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU and {usage.ru_maxrss >> 10} MB"

    print(
        f"Submitting {options.records:,}: {submit()}. With --reuse: {submit('--reuse', run.path)}."
    )


if __name__ == "__main__":
    parts = {"submit": second_submit, "run": second_run, "index": second_index}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--preset", default="default")
    for name, count in {"answers": 200, "documents": 5000, "records": 1_000_000}.items():
        parser.add_argument(f"--{name}", type=int, default=count)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.tiny:
            write_tiny_models(Path(name))
        for part in options.parts:
            parts[part](Path(name), options, f"{name}/embedder" if options.tiny else EMBEDDER)
