"""How full one worker keeps a server, and its records a second beside localvectordb's FactChecker.

    python -m benchmarks.throughput [--data DIR] [--only WORK ...] [--alone | --localvectordb PY]

The texts are DIR/ragtruth's, or else synthetic ones of the same shape. PY has localvectordb
0.1.1, openai and aiohttp; by default it is built in .venv-localvectordb, with Python 3.12 or later.

The server is a stand-in of 256 slots that takes 250 ms over any request and makes each sentence a
claim. It times each run itself, from the first request to the last reply, so the ramp and the tail
count and start-up doesn't. Both checkers search by keyword, with their default settings. The work
`no-delay` has a stand-in that answers at once, and a bare aiohttp loop as its baseline.
"""

import argparse
import itertools
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from fr_hpc.records import read_documents, read_records
from fr_hpc.servers import Server, ServerSpec

ROOT = Path(__file__).parent.parent
PARTS = Path(__file__).parent / "throughput_parts"
SLOTS, DELAY_S = 256, 0.25
CAPACITY = SLOTS / DELAY_S
SLICE_SIZE = 20
TASK_RECORDS = 61_440  # a minute at capacity, as the fact-checks roughly are
ONE_AT_A_TIME_RECORDS = 12
NO_DELAY_RECORDS, REQUESTS_A_RECORD = 5000, 5  # about as many requests as a fact-check makes
WORK = ("no-delay", "task", "decision", "chat")

FACTCHECK = """
[factcheck]
stores = ["kb"]
search_type = "keyword"
claims = "llm"
judge = "{judge}"

[servers.decider]
url = "{url}"
api = "systemone"
"""


class Bench:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def write(self, name, records):
        (self.folder / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return self.folder / name

    def measure(self, records, command):
        """What the server saw of one command."""
        subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL, cwd=self.folder)
        with build_opener(ProxyHandler({})).open(f"{self.url}/tally") as response:
            seen = json.load(response)
        return seen | {
            "records_per_s": len(records) / seen["seconds"],
            "requests_per_s": seen["requests"] / seen["seconds"],
        }

    def frhpc(self, records, settings):
        job, run = self.folder / "job.toml", Path(tempfile.mkdtemp(dir=self.folder))
        job.write_text(f'{settings}\n[servers.llm]\nurl = "{self.url}"\napi = "chat"\n')
        command = [sys.executable, "-m", "fr_hpc", "submit", job, "--run", run, "--wait"]
        command += ["--input", self.write("input.jsonl", records), "--slice-size", SLICE_SIZE]
        seen = self.measure(records, [*command, "--scheduler", "local", "--workers", 1])
        timings = json.loads((run / "timings.json").read_text())
        (worker,) = timings["workers"]
        supervisor_s = timings["waits"]["supervisor"] * worker["useful_s"]
        shutil.rmtree(run)
        return seen | {"supervisor_s": supervisor_s, "cpu_s": worker["cpu_s"]}

    def theirs(self, python, mode, records):
        self.write("input.jsonl", records)
        return self.measure(records, [python, PARTS / "baseline.py", mode, self.folder, self.url])


def copies(records, count):
    """The same work again, each time with another letter in capitals, so that no cache helps."""
    for letter in "eaotnisrlhdcumpf"[:count]:
        for record in records:
            text = re.sub(rf"(?<=[a-z]){letter}", letter.upper(), record["text"])
            yield {**record, "id": f"{record['id']}-{letter}", "text": text}


def build_environment():
    folder = ROOT / ".venv-localvectordb"
    python = folder / "bin" / "python"
    newer = [name for n in range(12, 16) if (name := shutil.which(f"python3.{n}"))]
    newer += sorted(Path.home().glob(".pyenv/versions/3.1[2-9]*/bin/python"))
    attempts = (subprocess.run([name, "-m", "venv", folder], capture_output=True) for name in newer)
    if not (python.exists() or any(done.returncode == 0 for done in attempts)):
        sys.exit("localvectordb needs Python 3.12 or later. Install one, or pass --localvectordb.")
    packages = ["localvectordb==0.1.1", "openai", "aiohttp"]
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def fullness(work, seen, baseline=CAPACITY):
    rate = seen["requests_per_s"]
    each_ms = (f"{1000 * seen[part] / seen['requests']:.3f}" for part in ("supervisor_s", "cpu_s"))
    row(work, f"{baseline:,.0f}", f"{rate:,.0f}", f"{rate / baseline:.1%}", *each_ms)


def cost(seen):
    return (
        f"{seen['records_per_s']:.1f} records/s ({seen['requests_per_s']:,.0f} requests/s; "
        f"{seen['requests'] / seen['claims']:.2f} requests and "
        f"{seen['generated_tokens'] / seen['claims']:.0f} generated tokens a claim)"
    )


def real(folder):
    answers = [
        {key: record[key] for key in ("id", "text", "sources")}
        for record in read_records([folder / "answers.jsonl"])
    ]
    return list(read_documents([folder / "corpus.jsonl"])), answers


def synthetic(documents=150, answers=860):
    """Words follow Zipf's law. An answer shortens five sentences of its source, and adds one."""
    rng = random.Random(0)
    words = ["".join(rng.choices("aeionstrlmdk", k=rng.randint(4, 8))) for _ in range(10_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(10, len(words) + 10)))

    def invent():
        return rng.choices(words, cum_weights=weights, k=20)

    def prose(sentences):
        return " ".join(" ".join(sentence).capitalize() + "." for sentence in sentences)

    def answer(number):
        source = number % documents
        said = [rng.sample(sentence, 16) for sentence in [*rng.sample(corpus[source], 5), invent()]]
        return {"id": number, "text": prose(said), "sources": [f"d{source}"]}

    corpus = [[invent() for _ in range(12)] for _ in range(documents)]
    written = [{"id": f"d{n}", "text": prose(sentences)} for n, sentences in enumerate(corpus)]
    return written, [answer(number) for number in range(answers)]


def stand_in(delay_s):
    command = [sys.executable, "-m", "benchmarks.throughput_parts.server", "--port", "{port}"]
    command += ["--slots", str(SLOTS), "--delay-s", str(delay_s)]
    return Server(ServerSpec(kind="command", command=tuple(command), ready="/health"))


def without_delay(folder):
    records = [
        {"id": n, "text": f"Say {n}.", "times": REQUESTS_A_RECORD} for n in range(NO_DELAY_RECORDS)
    ]
    with stand_in(0) as server:
        bench, requests = Bench(folder, server.url), len(records) * REQUESTS_A_RECORD
        bare = bench.measure(records, [sys.executable, "asking.py", server.url, requests])
        for processes in (1, 2):
            seen = bench.frhpc(records, f'task = "asking:ask"\nprocesses = {processes}')
            fullness(f"No delay, processes = {processes}", seen, bare["requests_per_s"])


def compare(bench, options, documents, answers):
    shutil.copy(PARTS / "asking.py", bench.folder)
    corpus, store = bench.write("corpus.jsonl", documents), bench.folder / "kb"
    each = "CPU ms a request"
    row("Work", "Baseline, requests/s", "Ours", "Ratio", f"Supervisor, {each}", f"Worker, {each}")
    row(*["---"] * 6)
    ours = {}
    for work in options.only or WORK:
        if work == "no-delay":
            without_delay(bench.folder)
        elif work == "task":
            questions = [{"id": n, "text": f"Say {n}."} for n in range(TASK_RECORDS)]
            fullness("A user's task", bench.frhpc(questions, 'task = "asking:ask"'))
        else:
            if not store.exists():
                command = [sys.executable, "-m", "fr_hpc", "index", corpus, "--store", store]
                subprocess.run(command, check=True, capture_output=True, cwd=bench.folder)
            judge, count = ("decider", 16) if work == "decision" else ("llm", 8)
            settings = FACTCHECK.format(judge=judge, url=bench.url)
            ours[work] = bench.frhpc([*copies(answers, count)], settings)
            fullness(f"The whole fact-check, {work} judge", ours[work])
    if not (options.alone or options.only):
        compare_checkers(bench, options.localvectordb or build_environment(), ours, answers)


def compare_checkers(bench, python, ours, answers):
    spread = answers[:: max(1, len(answers) // ONE_AT_A_TIME_RECORDS)][:ONE_AT_A_TIME_RECORDS]
    for mode, records in (("documented", spread), ("tuned", answers)):
        theirs = bench.theirs(python, mode, records)
        for name, seen in ours.items():
            ratio = seen["records_per_s"] / theirs["records_per_s"]
            row(
                f"localvectordb, {mode}; our {name} judge", cost(theirs), cost(seen), f"{ratio:.1f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--localvectordb", type=Path, metavar="PYTHON")
    parser.add_argument("--alone", action="store_true", help="leave localvectordb out")
    parser.add_argument("--only", nargs="+", choices=WORK, help="may repeat; implies --alone")
    options = parser.parse_args()
    texts = real(options.data / "ragtruth") if options.data else synthetic()
    with tempfile.TemporaryDirectory() as scratch, stand_in(DELAY_S) as server:
        compare(Bench(Path(scratch), server.url), options, *texts)


if __name__ == "__main__":
    main()
