from pathlib import Path

import pytest

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers import (
    BatchJob,
    Resources,
    Site,
    get_scheduler,
    load_site,
    lsf_rules,
    slurm_rules,
)
from fr_hpc.schedulers.site import user_profiles
from fr_hpc.settings import parse


@pytest.mark.parametrize(
    ("time", "minutes"),
    [("4h", 240), ("1h30m", 90), ("1.1 hours", 66), ("61s", 2), ("2d", 2880), ("1-02:00:30", 1561)],
)
def test_times(time, minutes):
    assert Resources(time=time).time_min == minutes


@pytest.mark.parametrize(("memory", "mb"), [("128GB", 131072), ("1.5g", 1536), ("500 MiB", 500)])
def test_sizes(memory, mb):
    assert Resources(memory=memory).memory_mb == mb


@pytest.mark.parametrize(("time", "warning_s"), [("1m", 0), ("3m", 18), ("10m", 60), ("4h", 120)])
def test_a_warning_leaves_time_to_work(time, warning_s):
    assert Resources(time=time).warning_s == warning_s


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"time": "1:30"}, "needs units"),
        ({"time": "90"}, "needs units"),
        ({"time": "0m"}, "more than zero"),
        ({"memory": "16"}, "needs a size and a unit"),
        ({"memory": "0GB"}, "more than zero"),
        ({"workers": 0}, "workers"),
        ({"gpu": 1}, "Did you mean 'gpus'"),
    ],
)
def test_bad_resources(table, message):
    with pytest.raises(SettingsError, match=message):
        parse(Resources, table, "job.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('queue = "gpu\\n#SBATCH --hold"', "queue .* may hold only"),
        ('account = "a b"', "account .* may hold only"),
        ('directives = ["--a\\necho"]', "must be one line"),
        ('directives = ["#SBATCH --a"]', "without #SBATCH"),
        ('qeue = "gpu"', "Did you mean 'queue'"),
        ('templates = "nowhere"', "must name a folder"),
        ('[resources]\ntime = "1:30"', "needs units"),
    ],
)
def test_bad_profiles(tmp_path, text, message):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(SettingsError, match=rf"site\.toml: .*{message}"):
        load_site(str(tmp_path / "site.toml"))


def test_a_users_profiles_come_before_the_shipped_ones():
    assert load_site(None) == Site()
    assert load_site("openlava").lsf_dialect == "openlava"
    user_profiles().mkdir(parents=True)
    (user_profiles() / "slurm.toml").write_text('queue = "mine"')
    (user_profiles() / "default.toml").write_text('queue = "usual"')
    assert (load_site("slurm").queue, load_site(None).queue) == ("mine", "usual")


def test_unknown_names_get_the_nearest():
    with pytest.raises(SettingsError, match="Did you mean 'slurm'"):
        load_site("slrum")
    with pytest.raises(SettingsError, match="Did you mean 'slurm'"):
        get_scheduler("slrum", Site(), Path())


def test_gather_asks_for_little_unless_the_site_says_otherwise():
    workers = Resources(gpus=2, cpus=16, memory="128GB", time="4h")
    assert Site().request_for(workers, True) == Resources(cpus=1, memory="8192MB", time="60m")
    assert Site(gather_resources={"memory": "64GB"}).request_for(workers, True).memory_mb == 65536


@pytest.mark.parametrize("fields", [{"name": "a[1-9]"}, {"name": "-x"}, {"variables": {"A;B": ""}}])
def test_names_that_could_be_misread_are_refused(fields):
    usual = {"name": "a", "command": [], "folder": Path(), "log_stem": Path()}
    with pytest.raises(SettingsError):
        BatchJob(**usual | fields, resources=Resources())


@pytest.mark.parametrize(
    ("text", "expected"),
    [("90", 90), ("1:30", 2), ("1:30:00", 90), ("1-2", 1560), ("1-0:5", 1445), ("UNLIMITED", None)],
)
def test_slurms_ways_of_writing_a_time(text, expected):
    assert slurm_rules.minutes(text) == expected


def test_an_lsf_queues_ceilings_are_told_from_its_defaults_and_other_limits():
    shown = (
        "DEFAULT LIMITS:\n MEMLIMIT\n    100 M\n\nMAXIMUM LIMITS:\n CPULIMIT    RUNLIMIT\n"
        " 10.0 min of big   2880.0 min of big\n\n CORELIMIT MEMLIMIT\n      0 M     250 G\n"
    )
    limits = lsf_rules.read_limits(lambda program, *_: shown * (program == "bqueues"), "long")
    assert (limits.most["time"].value, limits.most["memory"].value) == (2880, 256000)
