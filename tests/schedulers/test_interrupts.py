"""Ctrl-C at each stage of `frhpc submit`. As from a terminal, it goes to the whole group."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support import wait_until

# The nth call of a program hangs, after doing its work, until the test lets it answer.
HANG = """real "$@"; status=$?
echo >>calls; if [[ $(wc -l <calls) == {nth} ]]; then
    touch ready; until [[ -e go ]]; do sleep 0.05; done
fi; exit $status"""


def interrupt(user, number=signal.SIGINT):
    command = [sys.executable, "-m", "fr_hpc", "submit", "--run", "run"]
    with subprocess.Popen(
        command,
        cwd=user.folder,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # as under nohup it is ignored
    ) as submit:
        wait_until((user.folder / "ready").exists)
        os.killpg(submit.pid, number)
        os.killpg(submit.pid, number)
        (user.folder / "go").touch()
        said = submit.communicate(timeout=90)[1]
    assert submit.returncode in (1, 130)
    assert "Traceback" not in said
    return said


def test_before_the_run_is_made_nothing_is_left(lsf, user, wrap):
    wrap("lsid", HANG.format(nth=1))
    assert "Nothing was submitted" in interrupt(user)
    assert not user.run.exists()


@pytest.mark.parametrize(
    ("scheduler", "program", "nth", "number"),
    [("slurm", "sbatch", 1, signal.SIGINT), ("lsf", "bsub", 2, signal.SIGHUP)],
)
def test_while_a_job_is_submitted_none_is_left_and_the_run_resumes(
    request, user, wrap, scheduler, program, nth, number
):
    cluster = request.getfixturevalue(scheduler)
    wrap(program, HANG.format(nth=nth))
    (user.folder / "hold").touch()
    said = interrupt(user, number)
    assert "has no job left" in said
    assert "frhpc resume run" in said
    wait_until(lambda: not cluster.jobs(), 40)
    assert json.loads(user.type("status run --json", expect=1))["state"] == "cancelled"
    (user.folder / "hold").unlink()
    user.type("resume run")
    user.rows()


def test_jobs_that_cannot_be_cancelled_are_owned_up_to(lsf, user, wrap):
    wrap("bsub", HANG.format(nth=1))
    (user.folder / "hold").touch()
    lsf.inject("bkill", "down", times=3)
    assert "may still be queued. To end them: frhpc cancel run" in interrupt(user)


def test_a_refused_run_is_not_called_a_dry_run_and_may_be_submitted_again(lsf, user):
    user.write('queue = "nope"')
    user.type("submit --run run", expect=1)
    assert "nope: No such queue" in user.type("status run", expect=1)
    user.write()
    user.type("submit --run run --dry-run")
