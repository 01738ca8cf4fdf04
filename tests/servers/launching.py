"""Specs, environments and job files around the stand-in server."""

import json
import shlex
import sys
import urllib.request

import psutil

from fr_hpc.servers import ServerSpec, guardian
from tests.support import ROOT, read_jsonl

STANDIN = str(ROOT / "tests/standins/model_server.py")
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def command(*flags):
    return [sys.executable, STANDIN, "--port", "{port}", *map(str, flags)]


def standin(*flags, **settings):
    return ServerSpec(kind="command", command=command(*flags), ready="/health", **settings)


def environment(folder, kind, *flags):
    """A prefix whose `vllm`, `python3` or `ollama` is the stand-in. It notes starts in `starts`."""
    program = folder / kind / "bin" / {"kev": "python3"}.get(kind, kind)
    program.parent.mkdir(parents=True)
    words = [sys.executable, STANDIN, "--as", kind, "--starts", folder / "starts", *flags]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
    program.chmod(0o755)
    return str(folder / kind)


def starts(folder):
    file = folder / "starts"
    return read_jsonl(file) if file.exists() else []


def survivors(folder):
    """The processes noted in `starts` that still run."""
    pids = [pid for start in starts(folder) for pid in start["pids"]]
    return [pid for pid in pids if _is_alive(pid)]


def _is_alive(pid):
    try:
        return bool(guardian.living([psutil.Process(pid)]))
    except psutil.NoSuchProcess:
        return False


def stats(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}/stats") as response:
        return json.load(response)


def say(text):
    return [{"role": "user", "content": text}]


def write_job(folder, **table):
    """JSON's strings, numbers and lists are TOML's too."""

    def lines(table, prefix=""):
        for key, value in table.items():
            if isinstance(value, dict):
                yield from lines(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key} = {json.dumps(value)}\n"

    (folder / "job.toml").write_text("".join(lines(table)))
    return folder / "job.toml"


def table(*flags, **settings):
    return {"kind": "command", "command": command(*flags), "ready": "/health", **settings}


def write_answers(folder, count=1):
    """Records that bring their own evidence, so that no store or embedded model is needed."""
    record = {
        "text": "The tower is 31 metres tall.",
        "contexts": [{"id": "tower", "text": "The tower is 31 metres tall."}],
    }
    lines = (json.dumps({"id": number, **record}) + "\n" for number in range(count))
    (folder / "answers.jsonl").write_text("".join(lines))
    return "answers.jsonl"


def assert_judged_by_a_model(row):
    """A real model's probabilities are never exactly 0 or 1."""
    (claim,) = row["claims"]
    (evidence,) = claim["evidence"]
    chances = [evidence[label] for label in ("supports", "contradicts", "unrelated")]
    assert abs(sum(chances) - 1) < 0.001
    assert 0 < max(chances) < 1
