"""Run the benchmarks one after another: `make bench [ONLY="scale search"] [DATA=DIR] [RUN=DIR]`."""

import argparse
import subprocess
import sys

# The commands of each. One that names DATA or RUN is left out without it, unless it is in brackets.
BENCHMARKS = {
    "worker": ["[--data=DATA]"],
    "throughput": ["[--data=DATA]"],
    "gpu": ["[--data=DATA]"],
    "embedded": ["--data=DATA"],
    "scale": [""],
    "reading": [""],
    "sweeps": [""],
    "growth": [""],
    "reuse": [""],
    "search": [""],
    "balance": [""],
    "faults": [""],
    "chaos": [""],
    "accuracy": ["--data=DATA"],
    "retrieval": ["--data=DATA"],
    "cascade": ["--data=DATA fever-symmetric factcheck-bench"],
    "chats": [""],
    "real_documents": [""],
    "reasons": ["chats", "spans DATA/ragtruth", "blame DATA/scifact"],
    "talk": [""],
    "languages": [""],
    "extraction": [""],
    "chat_judge": ["DATA/ragtruth"],
    "coverage": [""],
    "doubts": ["RUN"],
    "fits": ["RUN/results.jsonl"],
}


def arguments(command, folders):
    """The command's words with the folders filled in. A LookupError names one that it needs."""
    for word in command.split():
        name = next((name for name in folders if name in word), None)
        if name is None:
            yield word
        elif folders[name]:
            yield word.strip("[]").replace(name, folders[name])
        elif not word.startswith("["):
            raise LookupError(name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--data", help="the folder of labelled sets, as in docs/accuracy.md")
    parser.add_argument("--run", help="a finished run on labelled records")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(BENCHMARKS)}")

    failed = []
    for name in options.names or BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        for command in BENCHMARKS[name]:
            try:
                words = list(arguments(command, {"DATA": options.data, "RUN": options.run}))
            except LookupError as lacking:
                print(f"Not run: `{name} {command}` needs {lacking}=DIR.")
                continue
            if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *words]):
                failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
