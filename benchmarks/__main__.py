"""Run the benchmarks one after another: `make bench [ONLY="scale search"] [DATA=DIR]`."""

import argparse
import subprocess
import sys

SYNTHETIC = ("worker", "throughput", "scale", "search", "balance", "faults", "chaos", "coverage")
SYNTHETIC += ("gpu", "languages", "talk", "chats", "reading", "sweeps", "growth")
LABELLED = ("embedded", "retrieval", "accuracy")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=", ".join(SYNTHETIC + LABELLED))
parser.add_argument("--data", help="the folder of labelled sets that docs/accuracy.md describes")
options = parser.parse_args()

failed = []
for name in options.names or SYNTHETIC + LABELLED:
    print(f"\n## {name}\n", flush=True)
    if name in LABELLED and not options.data:
        print("Not run: it needs DATA=DIR.")
        continue
    given = (
        ["--data", options.data]
        if options.data and name in (*LABELLED, "throughput", "worker")
        else []
    )
    if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *given]):
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
