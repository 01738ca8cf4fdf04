"""A site's rules, on the stand-in for IBM's LSF and for volclava."""

import pytest

from fr_hpc.errors import SchedulerError, SettingsError
from fr_hpc.schedulers import Resources
from tests.standins.lsf_site import reserved_mb
from tests.support import wait_until


@pytest.fixture(params=["ibm", "openlava"])
def dialect(request, lsf):
    lsf.configure(openlava=request.param == "openlava")
    return request.param


def run(desk, command="true", **fields):
    job = desk.submit(f"{command}; echo ran", **fields)
    wait_until(lambda: "ran" in desk.log(job), 20)
    return job


@pytest.mark.parametrize("site", [{"memory_scope": "task"}, {}], ids=["told", "found"])
def test_two_gpus_stay_two_where_resources_count_for_each_task(lsf, desk, site):
    lsf.configure(per_task=True)
    desk = desk("lsf", **site)
    job = run(desk, "echo $CUDA_VISIBLE_DEVICES", resources=Resources(gpus=2, cpus=8))
    assert desk.log(job) == "1,2\nran\n"
    assert reserved_mb(lsf.submitted()[job], lsf.config) == 32768


def test_gpus_alone_may_count_for_each_task(lsf, desk):
    folder = lsf.folder / "lsbatch" / "demo" / "configdir"
    folder.mkdir(parents=True)
    (folder / "lsb.resources").write_text("Begin ReservationUsage\nngpus_physical PER_TASK N\n")
    job = run(desk("lsf"), resources=Resources(gpus=2))
    options = lsf.submitted()[job]
    assert options["-gpu"].startswith("num=2/host:")
    assert reserved_mb(options, lsf.config) == 32768


def test_memory_suits_the_sites_unit_and_its_demand_for_select(lsf, dialect, desk):
    lsf.configure(memory_unit="GB", demands_select=True)
    job = run(desk("lsf", lsf_dialect=dialect))
    assert reserved_mb(lsf.submitted()[job], lsf.config) == 8192


def test_the_memory_limit_is_not_multiplied_by_the_slots(lsf, desk):
    job = run(desk("lsf"))
    assert lsf.submitted()[job].items() >= {"-M": "8192MB", "-hl": ""}.items()


def test_a_gpu_type_becomes_lsfs_own_name_or_is_refused(lsf, desk):
    job = run(desk("lsf", gpu_type="h100"), resources=Resources(gpus=1))
    assert lsf.submitted()[job]["-gpu"].endswith("gmodel=NVIDIAH10080GBHBM3")
    for gpu_type, message in [("a100", "several.*PCIE_40GB, NVIDIAA100_SXM4"), ("b200", "no GPU")]:
        with pytest.raises(SettingsError, match=message):
            desk("lsf", gpu_type=gpu_type).submit("true", resources=Resources(gpus=1))


def test_time_is_cut_to_the_queues_limit_and_not_to_its_default(lsf, dialect, desk):
    jobs = [run(desk("lsf", lsf_dialect=dialect, queue=queue)) for queue in ("short", None)]
    assert [lsf.submitted()[job]["-W"] for job in jobs] == ["60", "240"]


@pytest.mark.parametrize("asked", [{"cpus": 64}, {"memory": "1TB"}])
def test_a_job_that_no_host_could_hold_is_refused(dialect, desk, asked):
    with pytest.raises(SettingsError, match=f"largest host .* resources.{next(iter(asked))}"):
        desk("lsf", lsf_dialect=dialect).submit("true", resources=Resources(**asked))


def test_a_users_directives_replace_or_join_ours(lsf, dialect, desk):
    theirs = ("-W 1:30 -n 3", '-R "select[nvlink] rusage[gpu=1]"')
    desk = desk("lsf", lsf_dialect=dialect, directives=theirs)
    worker, gather = run(desk), run(desk, light=True)
    worker, gather = lsf.submitted()[worker], lsf.submitted()[gather]
    assert (worker["-W"], worker["-n"], gather["-W"], gather["-n"]) == ("1:30", "3", "60", "1")
    for words in ("nvlink", "span[hosts=1]", "mem=8192"):
        assert words in worker["-R"]
        assert words in gather["-R"]
    assert "gpu=1" in worker["-R"]
    assert "gpu=1" not in gather["-R"]


def test_volclava_is_recognised_and_given_no_group_and_no_large_array(lsf, user):
    lsf.configure(openlava=True, max_array=2)
    user.write('group = "team"')
    said = user.type("submit --run run --workers 4 --wait")
    assert "`group` is left out" in said
    assert "at most 2 workers" in said
    user.rows()


@pytest.fixture
def volclava(lsf, desk):
    lsf.configure(openlava=True)
    return desk("lsf", lsf_dialect="openlava")


def test_volclava_kills_an_array_though_it_says_in_progress(lsf, volclava):
    volclava.scheduler.cancel([volclava.submit("sleep 300", array=2)])
    wait_until(lambda: not lsf.jobs())


def test_volclavas_empty_queue_is_told_from_an_outage(lsf, volclava):
    assert volclava.scheduler.find("anything") is None
    job = volclava.submit("sleep 300")
    lsf.inject("bjobs", "mute", times=3)
    for question in (lambda: volclava.scheduler.find("x"), lambda: volclava.scheduler.query([job])):
        with pytest.raises(SchedulerError, match="bjobs failed"):
            question()


def test_on_volclava_a_dependent_waits_and_says_why(volclava):
    waiting = volclava.submit("true", after=[volclava.submit("sleep 300", array=1)], light=True)
    reason = "Job dependency condition not satisfied"
    wait_until(lambda: volclava.scheduler.query([waiting])[0].reason == reason, 20)


def test_a_wait_for_memory_names_the_settings(dialect, desk):
    desk = desk("lsf", lsf_dialect=dialect, directives=('-R "rusage[mem=999999]"',))
    job = desk.submit("true")
    wait_until(lambda: "lower resources.memory" in desk.scheduler.query([job])[0].reason, 20)


def test_check_fails_where_the_queue_would_refuse_the_gather_job(lsf, user):
    user.write('queue = "gpu"', "[resources]\ngpus = 1")
    assert "needs `gather_queue`" in user.type("check", expect=1)
    wait_until(lambda: not lsf.jobs())
