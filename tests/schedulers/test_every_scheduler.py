"""One test body for every scheduler."""

import json
import sys

import pytest

from fr_hpc.schedulers import Resources, State
from tests.support import wait_until

ODD = "a b'c\"d $HOME `id` %j%J%a;é\\\n#SBATCH --hold\n#BSUB -H\n"
PATIENT = "trap 'echo warned; exit 3' TERM INT; echo up; while :; do sleep 0.1; done"


@pytest.fixture(params=["local", "slurm", "lsf", "openlava", "submitit", "submitit-slurm"])
def name(request):
    if request.param == "openlava":
        request.getfixturevalue("lsf").configure(openlava=True)
    elif request.param.endswith(("slurm", "lsf")):
        request.getfixturevalue(request.param.removeprefix("submitit-"))
    return request.param


@pytest.fixture
def open_desk(name, desk):
    if name == "openlava":
        return lambda **options: desk("lsf", lsf_dialect="openlava", **options)
    return lambda **options: desk(name.partition("-")[0], **options)


def test_an_array_runs_and_a_dependent_job_follows_however_it_ended(name, open_desk, tmp_path):
    desk = open_desk()
    array = desk.submit(
        'until [ -e go ]; do sleep 0.05; done; echo "$FRHPC_JOB/$FRHPC_INDEX"; '
        'touch "ended-$FRHPC_INDEX"; [ "$FRHPC_INDEX" = 1 ]',
        array=2,
    )
    gather = desk.submit('echo "$FRHPC_JOB/$FRHPC_INDEX" ended-*', after=[array], light=True)
    wait_until(lambda: desk.states(array) == {1: State.RUNNING, 2: State.RUNNING})
    assert list(desk.states(gather).values()) == [State.PENDING]
    (tmp_path / "go").touch()

    assert desk.finish(array) == {1: State.DONE, 2: State.FAILED}
    assert list(desk.finish(gather).values()) == [State.DONE]
    assert f"{array}/2\n" in desk.log(array, 2)
    assert f"{gather}/0 ended-1 ended-2" in desk.log(gather)


def test_a_forgotten_job_is_absent_and_holds_nothing_up(open_desk):
    desk = open_desk()
    assert desk.scheduler.query(["987654"]) == desk.scheduler.query([]) == []
    desk.scheduler.cancel(["987654"])
    desk.scheduler.cancel([])
    job = desk.submit("true", after=["987654"])
    assert list(desk.finish(job).values()) == [State.DONE]
    assert [status.job_id for status in desk.scheduler.query(["987654", job])] == [job]
    desk.scheduler.cancel([job])


def test_cancel_warns_first_and_spares_the_caller(name, open_desk, tmp_path):
    desk = open_desk()
    array = desk.submit(PATIENT, array=3)
    gather = desk.submit("touch gathered", after=[array], light=True)
    wait_until(lambda: all("up" in desk.log(array, index) for index in (1, 2, 3)))

    desk.scheduler.cancel([array, gather], spare=(array, 2))
    wait_until(lambda: [i for i, state in desk.states(array).items() if state.alive] == [2])
    assert "warned" in desk.log(array, 1)
    assert "warned" not in desk.log(array, 2)

    desk.scheduler.cancel([array, gather])
    # OpenLava doesn't say why a job ended.
    ended = State.FAILED if name == "openlava" else State.CANCELLED
    assert set(desk.finish(array).values()) == set(desk.finish(gather).values()) == {ended}
    assert not (tmp_path / "gathered").exists()


@pytest.mark.parametrize("odd", [ODD, "two words $x"], ids=["everything", "space"])
def test_odd_paths_and_words_arrive_intact(name, open_desk, tmp_path, odd):
    if name.startswith("submitit"):
        odd = odd.replace("%", "").replace("\n", "")  # it refuses those
    folder = tmp_path / odd
    folder.mkdir()
    desk = open_desk(folder=folder)
    show = "import json, os, sys; print(json.dumps([os.getcwd(), sys.argv[1], os.environ['ODD']]))"
    job = desk.submit([sys.executable, "-c", show, odd], array=1, variables={"ODD": odd})
    assert desk.finish(job) == {1: State.DONE}
    assert json.dumps([str(folder), odd, odd]) in desk.log(job, 1).splitlines()
    assert list(tmp_path.iterdir()) == [folder]


def test_a_parent_jobs_variables_do_not_leak(cluster, desk, monkeypatch):
    stale = {"FRHPC_INDEX": "77", "FRHPC_OTHER": "77"}
    if cluster == "slurm":
        stale |= dict.fromkeys(("SLURM_ARRAY_TASK_ID", "SLURM_MEM_PER_CPU"), "77")
        stale |= {"SBATCH_ARRAY_INX": "77", "SQUEUE_PARTITION": "none", "SLURM_JOB_ID": "7777"}
    if cluster == "lsf":
        stale |= {"LSB_JOBID": "7777", "LSB_QUEUE": "77"}
    if cluster != "local":
        stale |= {"CUDA_VISIBLE_DEVICES": "77", "TMPDIR": "/tmp/job.7777"}
    for variable, value in (stale | {"USERS_OWN": "kept"}).items():
        monkeypatch.setenv(variable, value)
    desk = desk(cluster)
    job = desk.submit("env", resources=Resources(cpus=1))
    assert desk.finish(job) == {None: State.DONE}
    seen = desk.log(job).splitlines()
    assert {"USERS_OWN=kept", "FRHPC_INDEX=0", "OMP_NUM_THREADS=1"} <= set(seen)
    assert not {f"{variable}={value}" for variable, value in stale.items()} & set(seen)


def test_a_sites_modules_and_setup_come_before_the_command(cluster, desk, monkeypatch):
    monkeypatch.setenv("BASH_FUNC_module%%", '() { echo "module $*"; }')
    desk = desk(cluster, modules=("cuda/12.4",), setup=("export FROM_SETUP=$((6 * 7))",))
    job = desk.submit("echo $FROM_SETUP")
    desk.finish(job)
    assert desk.log(job) == "module load cuda/12.4\n42\n"
