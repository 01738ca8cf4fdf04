"""Reading files, in CPU time: a dry run against a bare orjson pass, and growth with size.

python -m benchmarks.reading [--records 1000000]
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from pathlib import Path

from benchmarks.scale import REWRITE, dry_run, write_answers
from fr_hpc.records import read_documents, read_records

SAID = {"role": "assistant", "content": "The ferry carries bicycles."}
GROWN_FROM = 1000


def lines(row):
    return lambda count: "".join(json.dumps(row(n)) + "\n" for n in range(count))


def whole(make):
    return lambda count: json.dumps(make(range(count)))


def sample(n):
    return {"id": n, "epoch": 1, "input": "Q?", "output": {"choices": [{"message": SAID}]}}


# For each file's name: its content for a count, and how it is read.
GROWING = {
    "stray-quotes.tsv": (
        lambda count: "id\ttext\n" + "".join(f'{n}\t"It is\n-{n}\t12"\n' for n in range(count)),
        read_records,
    ),
    "cp1252.csv": (
        lambda count: "text\n" + "5 µg\n" * count,
        lambda paths: read_records(paths, encoding="cp1252"),
    ),
    "by-id.json": (whole(lambda each: {f"a{n}": {"text": "A."} for n in each}), read_records),
    "many-answers.json": (
        whole(lambda each: {"prompt": "Q?", "gens": [f"A {n}." for n in each]}),
        lambda paths: read_records(paths, text_field="gens.*"),
    ),
    "table-in-context.jsonl": (
        whole(lambda each: {"actual_output": "A.", "retrieval_context": "a|b\n" * len(each)}),
        read_records,
    ),
    "inspect.json": (whole(lambda each: {"samples": list(map(sample, each))}), read_records),
    "harness.jsonl": (
        lines(lambda n: {"doc_id": n // 2, "arguments": [["Q?"]], "resps": [["A."]]}),
        read_records,
    ),
    "message-in-cell.jsonl": (lines(lambda _: {"output": json.dumps(SAID)}), read_records),
    "faq.csv": (lambda count: "question,answer\n" + "Dogs?,No\n" * count, read_documents),
    "sections.json": (
        whole(lambda each: {"text": [{"title": f"S{n}", "text": "A."} for n in each]}),
        read_documents,
    ),
}


def cpu_s(command):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def time_dry_run(folder, count):
    write_answers(folder / "answers.jsonl", count)
    (folder / "docs.jsonl").write_text('{"id": "ferry", "text": "It carries bicycles."}\n')
    bare, ours = [], []
    for _ in range(5):
        rewrite = [sys.executable, "-c", REWRITE, folder / "answers.jsonl", folder / "copy"]
        bare.append(cpu_s(rewrite))
        ours.append(cpu_s(dry_run(folder, "run")))
        (folder / "copy").unlink()
        shutil.rmtree(folder / "run")
    print(
        f"A dry run of {count:,} records takes {min(ours):.2f} s, and a bare orjson pass "
        f"{min(bare):.2f} s: {min(ours) / min(bare):.2f} times as long. Each is the best of five.\n"
    )


def cost(read, path):
    """The best CPU time of three, and the peak of Python's memory."""
    times = []
    for _ in range(3):
        began = time.process_time()
        deque(read([path]), 0)
        times.append(time.process_time() - began)
    tracemalloc.start()
    deque(read([path]), 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak


def time_growth(folder):
    print("| Ten times the rows, less the cost of one | Time | Memory |\n| --- | --- | --- |")
    for name, (content, read) in GROWING.items():
        costs = []
        for count in (1, GROWN_FROM, 10 * GROWN_FROM):
            (folder / name).write_text(content(count), "cp1252")
            costs.append(cost(read, folder / name))
        seconds, memory = (
            (large - fixed) / (small - fixed) for fixed, small, large in zip(*costs, strict=True)
        )
        print(f"| {name} | {seconds:.1f} times | {memory:.1f} times |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    count = parser.parse_args().records
    with tempfile.TemporaryDirectory() as name:
        time_dry_run(Path(name), count)
        time_growth(Path(name))


if __name__ == "__main__":
    main()
