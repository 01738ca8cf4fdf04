"""The commands at scale: submit and gather on a million records, --help, and status.

python -m benchmarks.scale [--records 1000000]
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import orjson

from fr_hpc.runs.state.directory import Run
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Claim
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.verdicts import decide, summarise

FRHPC = str(Path(sys.executable).with_name("frhpc"))
REWRITE = """
import sys, orjson
with open(sys.argv[1], "rb") as lines, open(sys.argv[2], "wb") as out:
    for line in lines:
        out.write(orjson.dumps(orjson.loads(line), option=orjson.OPT_APPEND_NEWLINE))
"""
# A child's peak memory starts at its parent's, so a small parent does the measuring.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(status, time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(command, expect=0):
    """Wall seconds and peak MB."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    output = subprocess.check_output([sys.executable, "-c", MEASURE, *command], env=environment)
    status, seconds, peak_kb = output.split()
    assert int(status) == expect, f"{command} ended with {status}"
    return float(seconds), int(peak_kb) / 1024


def compare(work, baseline, ours, repeats, expect=0):
    pairs = [(measure(baseline, expect), measure(ours, expect)) for _ in range(repeats)]
    (base_s, _), (our_s, peak_mb) = (min(side) for side in zip(*pairs, strict=True))
    print(f"| {work} | {base_s:.3f} s | {our_s:.3f} s, {peak_mb:.0f} MB | {our_s / base_s:.2f} |")


def write_answers(path, count):
    rng = random.Random(1)
    words = ["".join(rng.choices("abcdefghijklmnop", k=rng.randint(2, 9))) for _ in range(5000)]
    texts = [" ".join(rng.choices(words, k=40)) + "." for _ in range(1000)]
    with path.open("wb") as file:
        for n in range(count):
            record = {
                "id": f"answer-{n}",
                "question": "Why?",
                "text": texts[n % 1000],
                "model": "m",
            }
            file.write(orjson.dumps(record) + b"\n")


def fill_slices(path, share=1.0):
    """Leave the files that workers would, with a one-claim fact-check as each row."""
    run, text = Run.open(path), "The ferry carries bicycles."
    evidence = Evidence(text, 0.9, 0.05, 0.05, "ferry", "kb", 0.8, text, (0, len(text)))
    claim = decide(Claim(text, (0, len(text))), text, [evidence], CheckSettings())
    fields = summarise(text, [claim], []).to_dict()
    for slice_ in range(int(share * run.slices)):
        records = list(map(orjson.loads, run.input_lines(slice_)))
        rows = ({"id": r.pop("id"), "status": "ok", **fields, "input": r} for r in records)
        run.lease(slice_, 1).write_text("1-1-bench")
        run.attempt_file(slice_, 1, "jsonl").write_bytes(
            b"\n".join(map(orjson.dumps, rows)) + b"\n"
        )
        journal = "".join(f"{position}\n" for position in range(len(records)))
        run.attempt_file(slice_, 1, "started").write_text(journal)
        run.mark_done(slice_, 0)


def dry_run(folder, name, *flags):
    files = ["--input", folder / "answers.jsonl", "--corpus", folder / "docs.jsonl"]
    words = ["submit", *files, "--run", folder / name, "--scheduler", "slurm", "--dry-run", *flags]
    return [FRHPC, *map(str, words)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    most = parser.parse_args().records
    print("| Work | Baseline | frhpc | Ratio |\n| --- | --- | --- | --- |")
    for count in (most // 10, most):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_answers(folder / "answers.jsonl", count)
            (folder / "docs.jsonl").write_text('{"id": "ferry", "text": "It carries bicycles."}\n')
            rewrite = [sys.executable, "-c", REWRITE]
            baseline = [*rewrite, folder / "answers.jsonl", folder / "copy"]
            compare(f"`submit --dry-run`, {count:,} records", baseline, dry_run(folder, "run"), 3)
            fill_slices(folder / "run")
            gather = [FRHPC, "gather", folder / "run"]
            measure(gather)
            baseline = [*rewrite, folder / "run/results.jsonl", folder / "copy"]
            compare(f"`gather`, {count:,} records", baseline, gather, 2)

            slices = count // 100
            for run, size in (("few", 10), ("many", slices)):
                measure(dry_run(folder, run, "--limit", size, "--slice-size", 1))
                fill_slices(folder / run, share=0.9)
            few, many = ([FRHPC, "status", folder / run] for run in ("few", "many"))
            compare(f"`status`, {slices:,} slices against 10", few, many, 7, expect=1)
    compare("`--help`", [sys.executable, "-c", "import click"], [FRHPC, "--help"], 15)


if __name__ == "__main__":
    main()
