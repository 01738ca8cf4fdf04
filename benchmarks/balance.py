"""How evenly do 8 workers share 400 slices on a real Slurm when one runs at a fifth of the speed?

    python -m benchmarks.balance        (needs root and Slurm's daemons, as the tests do)

The task only sleeps, so the figure is frhpc's own: leases, the last slices, gather. The baseline
is perfect balance: every worker busy from the first record to the last, at its measured speed.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support import frhpc, read_jsonl, write_jsonl
from tests.support.clusters import SlurmCluster, why_no_slurm

WORKERS, SLICES, SLICE_SIZE, IN_FLIGHT = 8, 400, 8, 4
RECORD_S, SLOWDOWN = 0.4, 5

TASK = f"""
import asyncio, os, time

async def nap(record, servers):
    worker, began = int(os.environ["FRHPC_INDEX"]), time.time()
    await asyncio.sleep({RECORD_S} * ({SLOWDOWN} if worker == 1 else 1))
    return {{"worker": worker, "began": began, "ended": time.time()}}
"""
JOB = f"""
input = "records.jsonl"
task = "napping:nap"
slice_size = {SLICE_SIZE}
in_flight = {IN_FLIGHT}
resources = {{ workers = {WORKERS}, cpus = 1, memory = "1GB", time = "10m" }}
"""


def measure(folder):
    write_jsonl(folder / "records.jsonl", [{"id": n} for n in range(SLICES * SLICE_SIZE)])
    (folder / "napping.py").write_text(TASK)
    (folder / "job.toml").write_text(JOB)
    run, submitted_at = folder / "run", time.time()
    frhpc("submit", folder / "job.toml", "--scheduler", "slurm", "--run", run, "--wait")
    results = run / "results.jsonl"
    return read_jsonl(results), submitted_at, results.stat().st_mtime


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    if reason := why_no_slurm():
        sys.exit(f"No Slurm can be started here: {reason}.")
    with tempfile.TemporaryDirectory() as folder, SlurmCluster() as slurm:
        os.environ.update(slurm.environment, XDG_CONFIG_HOME=folder)
        rows, submitted_at, gathered_at = measure(Path(folder))

    record_s = [
        statistics.mean(row["ended"] - row["began"] for row in rows if row["worker"] == worker)
        for worker in range(1, WORKERS + 1)
    ]
    perfect_s = len(rows) / sum(IN_FLIGHT / seconds for seconds in record_s)
    first_record_at = min(row["began"] for row in rows)
    work = f"{WORKERS} workers, {SLICES} slices on Slurm, one at 1/{SLOWDOWN} of the speed"
    print("| Work | Perfect balance | frhpc | Ratio |\n| --- | --- | --- | --- |")
    for start, since in ((first_record_at, "first record"), (submitted_at, "`frhpc submit`")):
        ours_s = gathered_at - start
        print(
            f"| {work}: from {since} to results.jsonl "
            f"| {perfect_s:.1f} s | {ours_s:.1f} s | {ours_s / perfect_s:.2f} |"
        )


if __name__ == "__main__":
    main()
