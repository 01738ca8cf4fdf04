"""The whole check in one worker: how fast its processes are, and how busy they keep a device.

    python -m benchmarks.worker [--data DIR] [--only cores|device] [--repeats N]

The texts are DIR/ragtruth's, or else synthetic ones. The models have the default ones' tokenizers
and tiny weights, so nearly all of the time is frhpc's own. Rates are over the worker's useful
seconds in timings.json, so ramp and tail count and start-up doesn't.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.h100 import summary
from benchmarks.throughput import ROOT, copies, real, row, synthetic
from benchmarks.tiny_models import write_tiny_models
from fr_hpc.cores import usable_cores

JOB = """
input = "{name}.jsonl"
in_flight = 256
{keys}
[resources]
cpus = {cpus}
[factcheck]
stores = ["{store}"]
nli_model = "judge"
{factcheck}
"""
PLUGIN = {
    "METADATA": "Metadata-Version: 2.1\nName: h100\nVersion: 1\n",
    "entry_points.txt": "[frhpc.judges]\nh100 = benchmarks.h100:Judge\n",
}


class Bench:
    def __init__(self, folder):
        self.folder, self.store = folder, "store"
        self.variables = {}
        self.call("index", "corpus.jsonl", "--store", self.store, "--embedding-model", "./embedder")

    def call(self, *arguments):
        command = [sys.executable, "-m", "fr_hpc", *arguments]
        variables = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"} | self.variables
        done = subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stdout + done.stderr)

    def check(self, name, records, cpus, keys="", factcheck=""):
        """The run's timings, with its useful seconds and its verdicts."""
        write_lines(self.folder / f"{name}.jsonl", records)
        job = JOB.format(name=name, store=self.store, cpus=cpus, keys=keys, factcheck=factcheck)
        (self.folder / f"{name}.toml").write_text(job)
        self.call("submit", f"{name}.toml", "--run", name, "--scheduler", "local", "--wait")
        timings = json.loads((self.folder / name / "timings.json").read_text())
        with (self.folder / name / "results.jsonl").open() as rows:
            verdicts = [(c["claim"], c["polarity"]) for r in rows for c in json.loads(r)["claims"]]
        return timings | {
            "useful_s": 3600 * timings["worker_hours"]["useful"],
            "verdicts": verdicts,
        }


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def cores(ours, answers, repeats):
    row("cpus", "Answers/s", "Claims/s", "Against one", "Peak memory")
    row(*["---"] * 5)
    counts = [count for count in (1, 2, 4, 8, 16, 32) if count <= max(2, usable_cores())]
    # In turns, since a shared machine's speed drifts from one minute to the next.
    turns = [[ours.check(f"{turn}-{n}", answers, n) for n in counts] for turn in range(repeats)]
    for number, cpus in enumerate(counts):
        runs = [turn[number] for turn in turns]
        seconds = median(run["useful_s"] for run in runs)
        ratios = [turn[0]["useful_s"] / turn[number]["useful_s"] for turn in turns]
        rates = (f"{len(each) / seconds:,.0f}" for each in (answers, runs[0]["verdicts"]))
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        row(str(cpus), *rates, ratio, f"{max(run['peak_host_mb'] for run in runs):,.0f} MB")
    verdicts = {tuple(run["verdicts"]) for turn in turns for run in turn}
    print(f"\nThe same verdicts on any number of cores: {len(verdicts) == 1}\n")


def device(ours, answers):
    (info := ours.folder / "plugin" / "h100-1.dist-info").mkdir(parents=True)
    for name, text in PLUGIN.items():
        (info / name).write_text(text)
    log = ours.folder / "h100.log"
    ours.variables = {"PYTHONPATH": f"{info.parent}{os.pathsep}{ROOT}", "H100_LOG": str(log)}
    # The tiny embedder's scores mean nothing, and a threshold would leave most claims unread.
    settings = 'judge = "h100"\nknown_pairs = false\nsimilarity_threshold = 0'
    seen = ours.check("device", list(copies(answers, 3)), 2, "share_models = true", settings)
    print(summary(log, seen["useful_s"], len(seen["verdicts"])), seen["bottleneck"], sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--only", choices=["cores", "device"])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    documents, answers = real(options.data / "ragtruth") if options.data else synthetic()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_tiny_models(folder)
        write_lines(folder / "corpus.jsonl", documents)
        ours = Bench(folder)
        if options.only != "device":
            cores(ours, answers, options.repeats)
        if options.only != "cores":
            device(ours, answers)


if __name__ == "__main__":
    main()
