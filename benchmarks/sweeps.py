"""A dry run of a sweep, at one size and at ten times that: `python -m benchmarks.sweeps`.

It gives the CPU time of `frhpc submit --dry-run`, without Python's start. Linear growth is a ratio
of 10.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from click.testing import CliRunner

from fr_hpc.cli import main

THRESHOLDS = [0.5, 0.6, 0.7, 0.8]


def dry_run_s(variants: int) -> float:
    """A quarter of the variants call the judge, and the rest derive their verdicts from those."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        record = {"text": "It is red.", "contexts": ["It is red."]}
        (folder / "answers.jsonl").write_text(f"{json.dumps(record)}\n" * 100)
        (job := folder / "job.toml").write_text(
            'input = "answers.jsonl"\nscheduler = "local"\n[sweep]\n'
            f'"factcheck.min_grounding_score" = {THRESHOLDS}\n'
            f'"factcheck.top_k" = {list(range(1, variants // len(THRESHOLDS) + 1))}\n'
        )
        began = time.process_time()
        done = CliRunner().invoke(main, ["submit", str(job), "--run", f"{name}/run", "--dry-run"])
        assert done.exit_code == 0, done.output
        return time.process_time() - began


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    dry_run_s(4)  # for the imports
    small, large = dry_run_s(20), dry_run_s(200)
    print(f"20 variants: {small:.2f} s. 200 variants: {large:.2f} s. Ratio: {large / small:.1f}.")
