import os
import re
import subprocess

import pytest

from fr_hpc.runs.state.directory import open_runs
from fr_hpc.runs.submit.submission import submit
from tests.support import ROOT

GPUS = {"cpu": 0, "generate": 1, "vllm": 1, "vllm-kev": 2, "ollama-decision": 1, "h100-smoke": 1}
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
