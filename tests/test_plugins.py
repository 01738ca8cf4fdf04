"""The package in docs/plugins.md, installed and run as an outsider's would be."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, frhpc, read_jsonl, write_jsonl

PAGE = (ROOT / "docs/plugins.md").read_text()
SETTINGS = {
    "schedulers": ("check.toml", "scheduler", "polite, slurm"),
    "servers": ("translate.toml", "servers.llm.kind", "kev, llamacpp"),
    "judges": ("check.toml", "factcheck.judge", "verbatim"),
    "tasks": ("translate.toml", "task", "index, train, translate"),
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Runs frhpc with the package installed. It also has a broken plug-in of each kind."""
    folder = tmp_path_factory.mktemp("lab")
    (folder / "lab").mkdir()
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        broken = re.sub(r"\[project.entry-points.*\n", r'\g<0>broken = "lab.broken:X"\n', content)
        (folder / name).write_text(broken)
    (folder / "lab/broken.py").write_text("import a_library_that_is_missing\n")
    install = [
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        "site",
        ".",
    ]
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *install], cwd=folder, check=True)

    server = folder / "site/llama-server"
    server.write_text(
        f'#!/bin/sh\nexec {sys.executable} {ROOT}/tests/standins/model_server.py "$@"'
    )
    server.chmod(0o755)
    record = {"text": "The tower is tall. The tower is red.", "contexts": ["The tower is tall."]}
    write_jsonl(folder / "answers.jsonl", [record])
    site = str(folder / "site")

    def run(*args, expect=0):
        variables = os.environ | {"PYTHONPATH": site, "PATH": f"{site}:{os.environ['PATH']}"}
        return frhpc(*args, expect=expect, cwd=folder, env=variables)

    return run


def test_a_job_runs_on_an_outside_scheduler_server_and_task(lab, tmp_path):
    lab("submit", "translate.toml", "--run", tmp_path, "--wait")
    (row,) = read_jsonl(tmp_path / "results.jsonl")
    assert row["translation"].startswith("Translate into Czech: The tower")  # the stand-in echoes
    assert all("renice" in script.read_text() for script in tmp_path.glob("scripts/*"))
    assert "is shared" in lab("submit", "translate.toml", "--workers", 3, expect=2).stderr
    mistyped = lab("submit", "translate.toml", "--set", "translate.langage=Thai", expect=2)
    assert "Did you mean 'language'" in mistyped.stderr


def test_a_fact_check_runs_on_an_outside_judge_and_is_gated(lab, tmp_path):
    gate = ["--fail-under", 0.6]
    assert "Add --wait" in lab("submit", "check.toml", *gate, expect=2).stderr
    lab("submit", "check.toml", "--run", tmp_path, "--wait", *gate, expect=3)
    (row,) = read_jsonl(tmp_path / "results.jsonl")
    assert [claim["confidence"] for claim in row["claims"]] == [1, 0]


@pytest.mark.parametrize(("job", "key", "known"), SETTINGS.values(), ids=SETTINGS)
def test_an_unknown_or_broken_plug_in_is_named(lab, job, key, known):
    assert known in lab("submit", job, "--set", f"{key}=nothing", expect=2).stderr
    refusal = lab("submit", job, "--set", f"{key}=broken", expect=2).stderr
    assert "'broken' (lab.broken:X) can't be loaded" in refusal
    assert "a_library_that_is_missing" in refusal


def test_broken_plug_ins_do_not_stop_the_detection_of_a_scheduler(lab, tmp_path):
    flags = ["--input", "answers.jsonl", "--run", tmp_path, "--dry-run"]
    assert "nothing was submitted" in lab("submit", *flags).stderr
