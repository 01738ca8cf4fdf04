import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers import Resources, State, local
from tests.support import wait_until

SHARE = 'echo "$CUDA_VISIBLE_DEVICES/$OMP_NUM_THREADS"'
NEXT_ROUND = """
from pathlib import Path
from fr_hpc.schedulers import BatchJob, Resources, Site, get_scheduler
scheduler = get_scheduler("local", Site(), Path("state"))
command = ["bash", "-c", 'until [ -e go ]; do sleep 0.05; done; ' + %r]
job = BatchJob("next", command, Path(), Path("next"), Resources(gpus=2), array=1)
Path("next.sh").write_text(scheduler.render(job))
print(scheduler.submit(job, Path("next.sh")))
"""


def recorded_pid(desk, job, name):
    path = desk.folder / "state" / job / f"{name}.json"
    wait_until(path.exists)
    return json.loads(path.read_text())["pid"]


@pytest.mark.parametrize(
    ("visible", "gpus", "shares"),
    [
        ("3,5,MIG-GPU-ab/11/0,7,9", 2, ["3,5/4", "MIG-GPU-ab/11/0,7/4"]),
        ("0,1,2,3", 0, ["0,1/4", "2,3/4"]),
        ("4,6", 0, ["4/2", "6/2", "4/2"]),
        ("", 0, ["/8"]),
    ],
)
def test_workers_share_the_gpus_and_cores(desk, monkeypatch, visible, gpus, shares):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(local, "usable_cores", lambda: 8)
    desk = desk("local")
    job = desk.submit(SHARE, array=len(shares), resources=Resources(gpus=gpus))
    desk.finish(job)
    assert [desk.log(job, index).strip() for index in range(1, len(shares) + 1)] == shares


@pytest.mark.parametrize(("visible", "count"), [("0,1,2", 3), ("", 0), ("-1", 0)])
def test_more_gpus_than_are_visible_are_refused(desk, monkeypatch, visible, count):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(SettingsError, match=f"needs 4 GPU.* but {count} are visible"):
        desk("local").submit("true", array=2, resources=Resources(gpus=2))


def test_a_job_submitted_by_a_job_outlives_it_and_has_the_whole_machine(desk, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,6")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    desk = desk("local")
    first = desk.submit(
        [sys.executable, "-c", NEXT_ROUND % SHARE], array=1, resources=Resources(gpus=1, cpus=1)
    )
    desk.finish(first)
    second = desk.log(first, 1).strip()
    (desk.folder / "go").touch()
    assert desk.finish(second) == {1: State.DONE}
    assert (desk.folder / "next-1.log").read_text() == f"5,6/{local.usable_cores()}\n"


def test_an_elements_children_end_with_it(desk):
    desk = desk("local")
    job = desk.submit("sleep 300 & echo $!; kill -KILL $$")
    desk.finish(job)
    assert desk.scheduler.query([job])[0].reason == "killed by signal 9"

    def is_gone():
        try:
            return psutil.Process(int(desk.log(job))).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(is_gone)


def test_a_stopped_element_is_seen_and_cancelled_even_without_its_launcher(desk):
    desk = desk("local")
    job = desk.submit("echo up; exec sleep 300")
    waiting = desk.submit("true", after=[job])
    wait_until(lambda: desk.log(job))
    os.kill(recorded_pid(desk, job, "0.process"), signal.SIGSTOP)
    for orphaned in (job, waiting):
        os.kill(recorded_pid(desk, orphaned, "launcher"), signal.SIGKILL)
    assert desk.finish(waiting) == {None: State.FAILED}
    wait_until(lambda: desk.states(job) == {None: State.SUSPENDED})
    desk.scheduler.cancel([job])
    assert desk.finish(job) == {None: State.CANCELLED}


def test_a_reused_pid_is_neither_believed_nor_signalled(desk):
    desk = desk("local")
    job = desk.submit("true")
    desk.finish(job)
    folder = desk.folder / "state" / job
    (folder / "0.exit.json").unlink()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        for name in ("launcher.json", "0.process.json"):
            identity = json.loads((folder / name).read_text())
            (folder / name).write_text(json.dumps(identity | {"pid": bystander.pid}))
        assert desk.states(job) == {None: State.FAILED}
        desk.scheduler.cancel([job])
    assert bystander.returncode == 0
