import os
import signal

import pytest

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers import Resources, State
from tests.support import wait_until

# The first attempt waits to be stopped; the second ends at once.
TWO_ATTEMPTS = """
[ -e saved ] && { echo "second attempt"; exit; }
trap 'sleep 0.3; touch saved; exit 1' TERM
echo "$PPID" > pid.tmp; mv pid.tmp pid
while :; do sleep 0.1; done
"""


@pytest.mark.parametrize("backend", ["local", "slurm"])
def test_a_warning_checkpoints_and_requeues(backend, request, desk, tmp_path):
    slurm = request.getfixturevalue("slurm") if backend == "slurm" else None
    desk = desk("submitit")
    job = desk.submit(TWO_ATTEMPTS, array=1)
    wait_until((tmp_path / "pid").exists)
    if slurm:
        slurm.call("scancel", "--batch", "--signal=USR2", f"{job}_1")
    else:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGUSR2)
    assert desk.finish(job) == {1: State.DONE}
    assert "second attempt" in desk.log(job, 1)


def test_slurm_gets_the_sites_request(slurm, desk):
    desk = desk("submitit", queue="short", gpu_type="h100", directives=("--comment=ours",))
    job = desk.submit("true", resources=Resources(gpus=2, cpus=3, memory="1GB", time="20m"))
    shown = slurm.call("scontrol", "show", "job", job)
    for expected in ("Partition=short", "gpu:h100:2", "CPUs/Task=3", "=00:20:00", "Comment=ours"):
        assert expected in shown


def test_local_workers_keep_their_share_of_the_gpus(desk, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b")
    desk = desk("submitit")
    job = desk.submit("echo $CUDA_VISIBLE_DEVICES", array=2, resources=Resources(gpus=1))
    desk.finish(job)
    assert (desk.log(job, 1), desk.log(job, 2)) == ("GPU-a\n", "GPU-b\n")


@pytest.mark.parametrize("name", ["100%j", "a\n#BSUB -H"])
def test_a_folder_that_submitit_would_misread_is_refused(desk, tmp_path, name):
    (tmp_path / name).mkdir()
    with pytest.raises(SettingsError, match="Choose a run folder"):
        desk("submitit", folder=tmp_path / name).submit("true")
