import json
import os
import re
import subprocess

import pytest

from fr_hpc.runs.state.directory import open_runs
from fr_hpc.runs.submit.submission import submit
from fr_hpc.validation.judges import JUDGES
from fr_hpc.validation.settings import CheckSettings
from tests.servers.launching import environment, starts, survivors
from tests.standins import tiny
from tests.support import ROOT, call, frhpc, write_jsonl

GPUS = {"cpu": 0, "generate": 1, "vllm": 1, "vllm-kev": 2, "ollama-decision": 1, "h100-smoke": 1}
GPUS["judges"] = 1
REQUESTS = {"slurm": r"#SBATCH --gres=gpu:(\d+)", "lsf": r"#BSUB -gpu \W?num=(\d+)"}


@pytest.mark.parametrize("scheduler", REQUESTS)
@pytest.mark.parametrize("name", GPUS)
def test_each_job_file_loads_and_renders(tmp_path, name, scheduler):
    file = ROOT / f"jobs/{name}.toml"
    path = submit(file, {"scheduler": scheduler}, tmp_path / "run", dry_run=True, note=print)
    (script,) = open_runs(path)[0].scripts.glob("round1-worker.*")
    asked = re.findall(REQUESTS[scheduler], script.read_text())
    assert sum(map(int, asked)) == GPUS[name]


def test_kevs_environment_holds_what_its_commit_ran_with():
    pins = (ROOT / "envs/kev.txt").read_text()
    for pin in ("kev@2074cc4", "transformers==5.17.0", "peft==0.21.0", "torch==2.8.0"):
        assert pin in pins


@pytest.mark.parametrize("name", ["frhpc", "vllm", "kev", "ollama"])
def test_each_environment_is_built_from_its_file(tmp_path, name):
    """The installers are stand-ins that say how they were called."""
    tool = tmp_path / "tool"
    tool.write_text('#!/bin/sh\necho "$@"\n[ "$2" != venv ] || install -D "$0" "$3/bin/pip"\n')
    tool.chmod(0o755)
    variables = os.environ | {"PYTHON": str(tool), "CONDA": str(tool)}
    command = [ROOT / "envs/install.sh", name, "my env"]
    said = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    assert f"{name}.txt" in said
    assert (ROOT / f"envs/{name}.txt").exists()
    assert str(tmp_path / "my env") in said


@pytest.fixture
def judges(tmp_path, hub_cache, monkeypatch):
    """jobs/judges.toml as it ships, with tiny models and stand-in servers in its places."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for kind in ("vllm", "kev"):
        environment(tmp_path / "envs", kind)
    for name, settings in (("nli", {"id2label": tiny.NLI_LABELS}), ("factcg", {})):
        (model,) = JUDGES.load(name)(name, CheckSettings()).weights()
        model, _, commit = model.partition("@")
        tiny.save(hub_cache(model, {}, commit or "c0ffee"), tiny.deberta(**settings))
    weights = {"config.json": "{}", "model.safetensors": ""}
    for model in ("ibm-granite/granite-4.1-8b", "sentence-transformers/all-MiniLM-L6-v2"):
        hub_cache(model, weights)
    (hub_cache("jaredpalmer/kev-9b", weights).parents[1] / "refs/v1.0").write_text("c0ffee")
    # The node has one made-up GPU. As in a container, NVML lists the host's processes.
    (tmp_path / "pynvml.py").write_text(
        "import sys\nfrom tests.standins.nvml import Card, Nvml\n"
        "sys.modules[__name__] = Nvml(Card('GPU-0', pids=lambda: [2**30], is_exclusive=True))"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    tower = "The tower is 31 metres tall."
    answers = [
        {"id": n, "text": "The tower is painted green." if n % 2 else tower, "contexts": [tower]}
        | {"gold_spans": [[13, 26]] * (n % 2)}
        for n in range(10)
    ]
    settings = [f"input={write_jsonl(tmp_path / 'answers.jsonl', answers)}", "factcheck.corpus=[]"]
    settings += ["factcheck.device=cpu", "resources.cpus=1", "resources.memory=2GB"]
    return [ROOT / "jobs/judges.toml", *(f"--set={each}" for each in settings)]


def test_stage_fetches_only_for_the_judges_that_are_swept(judges):
    said = call("stage", *judges).stdout
    assert all(model in said for model in ("DeBERTa-v3-large", "FactCG", "granite", "kev-9b"))
    fewer = call("stage", *judges, '--set=sweep.factcheck.judge=["nli", "chat"]').stdout
    assert ("granite" in fewer, "kev" in fewer, "FactCG" in fewer) == (True, False, False)


def test_check_tries_each_judge_with_its_own_server_alone(judges, tmp_path):
    done = frhpc("check", *judges, "--here", "--json", cwd=tmp_path, expect=1)
    first = json.loads(done.stdout)
    reports = {each["variant"]: each for each in (first, *first["other_variants"])}
    assert {name: set(each["startup_s"]) for name, each in reports.items()} == {
        "1-nli": {"task"},
        "2-factcg": {"task"},
        "3-chat": {"task", "server chat"},
        "4-kev": {"task", "server kev"},
    }
    # Random weights fail on the known claims.
    failed = {
        name: [
            f for f in each["findings"] if f["subject"] == "known claims" and f["status"] != "ok"
        ]
        for name, each in reports.items()
    }
    assert [bool(each) for each in failed.values()] == [True, True, False, False]


def test_the_judges_are_ranked_beside_their_own_gpu_hours(judges, tmp_path):
    sweep = tmp_path / "judges"
    flags = ["--set=factcheck.known_pairs=false", "--scheduler=local", "--wait"]
    frhpc("submit", *judges, *flags, "--run", sweep)
    timings = {r.path.name: json.loads(r.timings.read_text()) for r in open_runs(sweep)}
    assert [list(each["servers"]) for each in timings.values()] == [[], [], ["chat"], ["kev"]]
    assert (len(starts(tmp_path / "envs")), survivors(tmp_path / "envs")) == (2, [])
    ranking = [re.split(r"  +", line) for line in call("eval", sweep).stdout.splitlines()[-4:]]
    assert {line[0] for line in ranking[:2]} == {
        "3-chat",
        "4-kev",
    }  # the others' weights are random
    assert ranking[0][1:4] == ["1.000 (0.478 to 1.000)"] * 2 + ["10"]
    for name, *_, hours, _ in ranking:
        assert float(hours) == pytest.approx(timings[name]["worker_hours"]["allocated"], 0.01)
