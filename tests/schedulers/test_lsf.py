import pytest

from fr_hpc.errors import SchedulerError, SettingsError
from fr_hpc.schedulers import JobStatus, Resources, State, cluster
from fr_hpc.schedulers.cluster import CommandOutput
from tests.support import wait_until


@pytest.fixture(params=["ibm", "openlava"])
def either(request, lsf, desk):
    lsf.configure(openlava=request.param == "openlava")
    return desk("lsf", lsf_dialect=request.param)


@pytest.mark.parametrize("fault", ["chatter", "lose_reply"])
def test_a_muddled_reply_makes_one_job(lsf, either, fault):
    earlier = either.submit("true", array=2)
    lsf.inject("bsub", fault)
    lsf.inject("bjobs", "chatter", times=2)
    job = either.submit("true", array=2)
    assert list(lsf.submitted()) == [earlier, job]
    assert either.finish(job) == {1: State.DONE, 2: State.DONE}


def test_commands_that_hang_are_given_up(lsf, desk, monkeypatch):
    monkeypatch.setattr(cluster, "TIMEOUT_S", 4)
    desk = desk("lsf")
    lsf.inject("bsub", "hang")
    assert [desk.submit("true")] == list(lsf.submitted())
    monkeypatch.setattr(cluster, "TIMEOUT_S", 0.5)
    lsf.inject("bjobs", "hang")
    with pytest.raises(SchedulerError, match="no answer within"):
        desk.scheduler.query(list(lsf.submitted()))


def test_a_refusal_is_shown_in_lsfs_words(lsf, desk):
    with pytest.raises(SchedulerError, match=r"nope: No such queue\. Job not submitted"):
        desk("lsf", queue="nope").submit("true")
    lsf.inject("bsub", "refuse")  # with exit status 0
    with pytest.raises(SchedulerError, match="aborted by esub"):
        desk("lsf").submit("true")
    assert not lsf.submitted()


def test_an_outage_never_reads_as_finished_or_cancelled(lsf, either):
    job = either.submit("sleep 300")
    lsf.inject("bjobs", "down")
    with pytest.raises(SchedulerError, match="not responding"):
        either.scheduler.query([job])
    lsf.inject("bkill", "down")
    with pytest.raises(SchedulerError, match="may still be there"):
        either.scheduler.cancel([job])


def test_a_lost_reply_in_an_outage_says_that_the_job_may_exist(lsf, desk):
    lsf.inject("bsub", "lose_reply")
    lsf.inject("bjobs", "down", times=9)
    with pytest.raises(SchedulerError, match="can't say whether it has the job"):
        desk("lsf").submit("true")
    assert len(lsf.submitted()) == 1


def test_a_dependency_keeps_the_jobs_that_lsf_still_knows(lsf, desk):
    lsf.configure(clean_period_s=0)
    desk = desk("lsf")
    forgotten, running = desk.submit("true"), desk.submit("sleep 300")
    assert desk.finish(forgotten) == {}
    job = desk.submit("true", after=[forgotten, running])
    assert lsf.submitted()[job]["-w"] == f"ended({running})"


@pytest.mark.parametrize("job_id", ["0", "", "-u all"])
def test_bkill_is_never_given_what_would_reach_other_jobs(lsf, desk, job_id):
    with pytest.raises(SchedulerError, match="not the id"):
        desk("lsf").scheduler.cancel([job_id])


def test_gather_leaves_a_gpu_queue_that_would_refuse_it(lsf, desk):
    desk = desk("lsf", queue="gpu", gather_queue="short", throttle=1)
    workers = desk.submit("sleep 300", array=2, resources=Resources(gpus=2))
    gather = desk.submit("true", after=[workers], resources=Resources(gpus=2), light=True)
    assert lsf.submitted()[gather]["-q"] == "short"
    assert "-gpu" not in lsf.submitted()[gather]
    wait_until(lambda: desk.states(workers)[1] is State.RUNNING)
    lsf.suspend(workers, 1)
    wait_until(lambda: desk.states(workers)[1] is State.SUSPENDED)
    first, second = desk.scheduler.query([workers])
    assert first.node == "node1"
    assert "running element limit" in second.reason


def test_the_warning_comes_before_the_limit(lsf, desk):
    lsf.configure(minute_s=0.2)
    desk = desk("lsf")
    command = "trap 'echo warned; exit' USR2; while :; do sleep 0.05; done"
    job = desk.submit(command, resources=Resources(time="20m"))
    desk.finish(job)
    assert "warned" in desk.log(job)
    assert lsf.submitted()[job].items() >= {"-W": "20", "-wa": "USR2", "-wt": "2"}.items()


def test_the_array_limit_is_the_sites_or_else_the_clusters(lsf, desk):
    lsf.configure(max_array=7)
    assert desk("lsf").scheduler.max_array == 7
    assert desk("lsf", max_array=3).scheduler.max_array == 3


def test_openlava_needs_to_be_told_how_to_ask_for_gpus(lsf, desk):
    lsf.configure(openlava=True)
    with pytest.raises(SettingsError, match="no -gpu option"):
        desk("lsf", lsf_dialect="openlava").submit("true", resources=Resources(gpus=1))
    own = desk("lsf", lsf_dialect="openlava", directives=('-R "rusage[mem=9:gpu=1]"',))
    job = own.submit("true", resources=Resources(gpus=1))
    assert lsf.submitted()[job]["-R"] == "span[hosts=1] rusage[mem=9:gpu=1]"


def test_replies_that_vary_by_site(desk, monkeypatch):
    records = """{"COMMAND": "bjobs", "JOBS": 3, "RECORDS": [
        {"JOBID": "7[2]", "STAT": "EXIT", "JOB_NAME": "w", "EXIT_REASON": "TERM_MEMLIMIT: killed"},
        {"JOBID": "7[3]", "STAT": "UNKWN", "JOB_NAME": "w", "EXEC_HOST": "n4:n4"},
        {"JOBID": "7[4]", "STAT": "EXIT", "JOB_NAME": "w", "EXIT_REASON": "", "EXIT_CODE": "3"}]}"""
    reply = CommandOutput(
        255, 'Quota {"used": 3}\n' + records + "\nGoodbye", "Job <8> is not found"
    )
    scheduler = desk("lsf", lsf_dialect="ibm").scheduler
    monkeypatch.setattr(scheduler, "call", lambda *_: reply)
    assert scheduler.query(["7", "8"]) == [
        JobStatus("7", 2, State.FAILED, "TERM_MEMLIMIT: killed"),
        JobStatus("7", 3, State.RUNNING, "LSF has lost touch with its node (UNKWN)", "n4"),
        JobStatus("7", 4, State.FAILED, "exit 3"),
    ]
