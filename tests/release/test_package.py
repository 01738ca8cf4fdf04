"""frhpc as it reaches users: the wheel, the command's manners, the manual's links, old runs."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from click.testing import CliRunner

from fr_hpc.cli import COMMANDS, main
from tests.support import ROOT, call, frhpc, read_jsonl
from tools import job_file_page


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example(name):
    shown = CliRunner().invoke(main, [name, "--help"]).output
    assert re.search(rf"Examples?:\n.*frhpc {name}", shown)


@pytest.mark.parametrize(("typed", "offer"), [("su", "submit"), ("submit --sched", "--scheduler")])
def test_the_shell_completes_commands_and_flags(typed, offer):
    asked = {"COMP_WORDS": f"frhpc {typed}", "COMP_CWORD": str(len(typed.split()))}
    done = frhpc(env=os.environ | asked | {"_FRHPC_COMPLETE": "bash_complete"})
    assert done.stdout == f"plain,{offer}\n"


@pytest.mark.parametrize("name", ["status", "gather", "resume", "cancel", "logs", "eval", "report"])
def test_a_folder_that_is_no_run_gets_a_sentence(name, tmp_path):
    result = CliRunner().invoke(main, [name, str(tmp_path / "nothing")])
    assert (result.exit_code, result.stderr[:7]) == (2, "Error: ")


def test_a_mistyped_command_is_answered_with_the_nearest():
    assert "Did you mean 'submit'?" in CliRunner().invoke(main, ["sbmit"]).stderr


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("envs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_page_of_keys_is_current():
    assert job_file_page.PAGE.read_text("utf-8") == job_file_page.page(), "Run `make docs`."


def test_the_wheel_runs_the_main_job_outside_the_checkout(tmp_path, monkeypatch):
    def run(*command):
        done = subprocess.run(command, cwd=work, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    monkeypatch.delenv("PYTHONPATH", raising=False)  # it could hide the installed wheel
    work, home = tmp_path / "work", tmp_path / "venv"
    work.mkdir()
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    venv.create(home, symlinks=True)
    python = home / "bin/python"
    wheel = next(tmp_path.glob("*.whl"))
    run(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel
    )
    # The dependencies are borrowed. A plain path doesn't bring the checkout's own .pth file along.
    packages = next(home.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in run(python, "-c", "import fr_hpc; print(fr_hpc.__file__)")
    assert (packages / "fr_hpc/py.typed").exists()

    run(home / "bin/frhpc", "init")
    flags = ["--scheduler", "local", "--limit", "2", "--set", "factcheck.preset=fast", "--wait"]
    shown = run(home / "bin/frhpc", "submit", *flags)
    assert "Answers checked: 2 of 2." in shown
    run(home / "bin/frhpc", "report", next(work.glob("runs/job-*")), "--out", "page.html")
    assert "Skarvik" in (work / "page.html").read_text()


def test_a_run_of_format_1_opens_whole(tmp_path):
    """The sample is as the first release wrote it: never regenerate it."""
    run = shutil.copytree(ROOT / "tests/release/run-format-1", tmp_path / "run")
    rows = read_jsonl(run / "results.jsonl")
    status = json.loads(call("status", run, "--json", expect=1).stdout)
    assert (status["state"], status["done"], status["failed"]) == ("finished", 2, 1)
    call("report", run, "--out", tmp_path / "report.html", expect=None)
    assert "ferry" in (tmp_path / "report.html").read_text()
    (run / "results.jsonl").unlink()
    call("gather", run, expect=1)
    assert read_jsonl(run / "results.jsonl") == rows
    assert json.loads((run / "timings.json").read_text())["workers"][0]["records"] == 3
