import pytest

from fr_hpc.errors import SchedulerError, SettingsError
from fr_hpc.schedulers import Resources, State, detect
from tests.support import clusters, wait_until


@pytest.mark.parametrize("name", ["slurm", "submitit"])
@pytest.mark.parametrize(
    "wrapper",
    [
        'echo 4711; echo "Your last job 12 ran"; real "$@"; echo "99 hours left" >&2; exit 1',
        'real "$@" >/dev/null; echo "sbatch: error: Socket timed out on send/recv" >&2; exit 1',
    ],
    ids=["chatter", "lost reply"],
)
def test_a_muddled_reply_makes_one_job(slurm, desk, wrap, name, wrapper):
    wrap("sbatch", wrapper)
    desk = desk(name)
    job = desk.submit("echo up; exec sleep 300", array=2)
    assert slurm.jobs() == [job]
    wait_until(lambda: "up\n" in desk.log(job, 2))


def test_a_refusal_is_shown_in_slurms_words(slurm, desk):
    with pytest.raises(SchedulerError, match="invalid partition specified: nope"):
        desk("slurm", queue="nope").submit("true")
    with pytest.raises(SchedulerError, match="Requested node configuration is not available"):
        desk("slurm", gpu_type="a100").submit("true", resources=Resources(gpus=1))
    assert slurm.jobs() == []


def test_an_outage_never_reads_as_finished(slurm, desk, wrap):
    desk = desk("slurm")
    job = desk.submit("sleep 300")
    down = wrap("squeue", "echo 'Unable to contact slurm controller (connect failure)' >&2; exit 1")
    with pytest.raises(SchedulerError, match="Unable to contact"):
        desk.scheduler.query([job])
    down.unlink()


def test_workers_get_their_gpus_and_gather_none(slurm, desk):
    desk = desk("slurm", gpu_type="h100")
    show = 'echo "[$CUDA_VISIBLE_DEVICES]"'
    workers = desk.submit(show, array=1, resources=Resources(gpus=4))
    gather = desk.submit(show, resources=Resources(gpus=4), light=True)
    desk.finish(workers), desk.finish(gather)
    assert (desk.log(workers, 1), desk.log(gather)) == ("[0,1,2,3]\n", "[]\n")


def test_why_a_job_waits(slurm, desk):
    desk = desk("slurm", queue="short", throttle=1)
    throttled = desk.submit("sleep 300", array=2)
    expected = [(State.RUNNING, ""), (State.PENDING, "the array's throttle is reached")]

    def seen():
        return [(s.state, s.reason.partition(" (")[0]) for s in desk.scheduler.query([throttled])]

    wait_until(lambda: seen() == expected)
    assert not any(status.is_stuck for status in desk.scheduler.query([throttled]))
    slurm.suspend(throttled, 1)
    assert desk.states(throttled)[1] is State.SUSPENDED


def test_the_warning_reaches_the_command(slurm, desk):
    desk = desk("slurm")
    job = desk.submit("trap 'echo warned; exit' USR1; echo up; while :; do sleep 0.1; done")
    wait_until(lambda: desk.log(job))
    slurm.call("scancel", "--batch", "--signal=USR1", job)
    assert desk.finish(job) == {None: State.DONE}
    assert desk.log(job) == "up\nwarned\n"


def test_a_users_default_queue_yields_to_the_sites(slurm, desk, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "short")
    jobs = [desk("slurm", queue=queue).submit("sleep 300") for queue in (None, "gpu")]
    queues = [slurm.call("squeue", "-h", "-o", "%P", "-j", job).strip() for job in jobs]
    assert queues == ["short", "gpu"]


def test_the_array_limit_is_read_from_the_cluster(desk, monkeypatch):
    # This cluster has no accounting, and a host name that points elsewhere.
    monkeypatch.setattr(clusters, "_host_is_loopback", lambda: False)
    if clusters.why_no_slurm():
        monkeypatch.undo()
    if reason := clusters.why_no_slurm():
        pytest.skip(reason)
    with clusters.SlurmCluster(max_array_size=4) as small:
        monkeypatch.setenv("SLURM_CONF", small.environment["SLURM_CONF"])
        desk = desk("slurm")
        assert desk.scheduler.max_array == 3
        assert desk.finish(desk.submit("true", array=3)) == dict.fromkeys((1, 2, 3), State.DONE)


def test_detection(cluster):
    assert detect() == cluster


def test_a_missing_scheduler_is_named(desk, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SettingsError, match="sbatch is not on the PATH"):
        desk("slurm").submit("true")
