"""How each release's samples were made. They stand for users' files: never write them again.

For a later release, run its Python in this checkout: `python -P tests/release/record.py FOLDER`.
"""

import json
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import fr_hpc

sys.path.append(str(Path(__file__).parents[2]))  # last, so that fr_hpc stays the release's

from tests.release.samples import marks, replace_in_files
from tests.support import ROOT, frhpc, read_jsonl, wait_until, write_jsonl

RELEASE = Path(fr_hpc.__file__).parents[1]
QUERIES = ["When was the lighthouse built?", "cars on the ferry", "birds nesting in summer"]
STAND_IN = [sys.executable, f"{ROOT}/tests/standins/model_server.py", "--port", "{port}"]
JOB = 'input = "answers.jsonl"\nscheduler = "local"\nslice_size = 2\nin_flight = 1\n'


def write_served_job(name, store, *faults):
    servers = [("llm", "chat", [*STAND_IN, *faults]), ("decider", "systemone", STAND_IN)]
    Path(f"{name}.toml").write_text(
        f'{JOB}\n[factcheck]\nstores = ["{store}"]\nsearch_type = "keyword"\n'
        'similarity_threshold = 0\nclaims = "llm"\njudge = "decider"\n'
        + "".join(
            f'\n[servers.{server}]\nkind = "command"\ncommand = {json.dumps(command)}\n'
            f'ready = "/health"\napi = "{api}"\n'
            for server, api, command in servers
        )
    )


def cancel_halfway(name):
    """Cancel once the third of five records has its row, so that one slice is left open."""
    run = Path("runs", name)
    frhpc("submit", f"{name}.toml", "--run", run)
    wait_until(lambda: any(f.stat().st_size for f in run.glob("slices/000001.*.jsonl")), 900)
    frhpc("cancel", run)
    wait_until(lambda: len(list(run.glob("scheduler/*/1.exit.json"))) > (name == "embedded"))


def write_runs():
    answers = read_jsonl(RELEASE / "jobs/example/answers.jsonl")
    write_jsonl(Path("answers.jsonl"), answers[:5])
    shutil.copy(RELEASE / "jobs/example/docs.jsonl", ".")
    Path("embedded.toml").write_text(f'{JOB}\n[factcheck]\ncorpus = "docs.jsonl"\n')
    cancel_halfway("embedded")
    (store,) = Path("runs/stores").glob("*/docs")
    write_served_job("served", store, "--fault", "freeze", "--after", "3", "--once", "frozen")
    cancel_halfway("served")
    Path("finished.toml").write_text(Path("embedded.toml").read_text() + 'preset = "fast"\n')
    frhpc("submit", "finished.toml", "--run", "runs/finished", "--wait")
    return store


def answers_of_the_release(path):
    store = fr_hpc.LocalVectorDB(path)
    frhpc("report", "runs/finished", "--out", "claims.csv")
    return {
        "status": json.loads(frhpc("status", "runs/finished", "--json").stdout),
        "eval": json.loads(frhpc("eval", "runs/finished", "--json").stdout),
        "hits": {
            kind: {
                query: [
                    [hit.id, hit.start, hit.end, round(hit.score, 5)]
                    for hit in store.query(query, search_type=kind, k=3)
                ]
                for query in QUERIES
            }
            for kind in ("vector", "keyword", "hybrid")
        },
    }


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_CONFIG_HOME"] = folder
        said = answers_of_the_release(write_runs())
        target.mkdir()
        Path("said.json").write_text(json.dumps(said, indent=1) + "\n")
        shutil.copytree(RELEASE / "jobs", "jobs", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(RELEASE / "envs/sites", "sites")
        neutral = {path: mark for mark, path in marks(folder).items()}
        replace_in_files(Path(folder), neutral | {f'"{socket.gethostname()}"': '"node1"'})
        shutil.move("said.json", target)
        shutil.make_archive(target / "folder", "xztar", folder)
