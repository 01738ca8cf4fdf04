"""Whole runs of a user's task on every scheduler, and through what clusters do to jobs."""

import json

import pytest

from tests.support import call, read_jsonl, wait_until, write_jsonl

# Ids out of order, so that input order can't be had by sorting.
IDS = [f"r{number * 37 % 60}" for number in range(60)]

# While the file `hold` exists, a worker of the first round stops after a few records, with some
# in flight, until `go-<its index>` exists. A record that another worker holds waits for `go-all`.
TASK = """
import asyncio, itertools, os, sys
from pathlib import Path

here, started = Path(__file__).parent, itertools.count()
index, round_ = os.environ["FRHPC_INDEX"], sys.argv[-1]

async def wait_for(gate, marker):
    (here / marker).touch()
    while (here / "hold").exists() and not (here / gate).exists():
        await asyncio.sleep(0.05)

async def shout(record, servers):
    if (here / "hold").exists() and round_ == "1":
        if any(here.glob(f"held.[!{index}].*.{record['id']}")):
            await wait_for("go-all", f"taken-over.{index}")
        elif next(started) >= 3:
            await wait_for(f"go-{index}", f"held.{index}.{os.getpid()}.{record['id']}")
    return {"loud": record["word"].upper(), "worker": int(index), "round": int(round_)}
"""


class Trial:
    def __init__(self, folder):
        self.folder, self.run = folder, folder / "run"
        write_jsonl(folder / "words.jsonl", [{"id": id_, "word": f"word {id_}"} for id_ in IDS])
        (folder / "shouting.py").write_text(TASK)
        (folder / "job.toml").write_text(
            'input = "words.jsonl"\ntask = "shouting:shout"\n'
            "slice_size = 5\nin_flight = 2\nstale_after_s = 3\n"
        )

    def submit(self, scheduler, *flags, workers, hold=False, site="", **options):
        if hold:
            (self.folder / "hold").touch()
        (self.folder / "site.toml").write_text(site)
        flags = ("--scheduler", scheduler, "--site", "site.toml", "--workers", workers, *flags)
        return call("submit", "job.toml", "--run", self.run, *flags, cwd=self.folder, **options)

    def workers_job(self):
        return json.loads((self.run / "rounds" / "1.json").read_text())["workers_job"]

    def wait_for_hold(self, index, lives=1):
        """Until that many processes of this worker have each stopped with records in flight."""

        def pids():
            return {path.name.split(".")[2] for path in self.folder.glob(f"held.{index}.*")}

        wait_until(lambda: len(pids()) >= lives)

    def hit_one_of_two(self, scheduler, action, becomes):
        """Start two workers, and do something to the first while both have records in flight."""
        self.submit(scheduler, workers=2, hold=True)
        self.wait_for_hold(1)
        self.wait_for_hold(2)
        action(self.workers_job(), 1)
        wait_until(lambda: self.status()["workers"][0]["state"] == becomes)

    def release(self):
        (self.folder / "hold").unlink()

    def status(self):
        return json.loads(call("status", self.run, "--json", expect=None).stdout)

    def whole_result(self, timeout_s=90):
        wait_until(lambda: any(map(self.has, ("summary.json", "stopped"))), timeout_s)
        assert not self.has("stopped"), (self.run / "stopped").read_text()
        wait_until(lambda: self.has("results.jsonl"))
        rows = read_jsonl(self.run / "results.jsonl")
        expected = [(id_, "ok", f"WORD {id_.upper()}") for id_ in IDS]
        assert [(row["id"], row["status"], row.get("loud")) for row in rows] == expected
        return rows

    def has(self, name):
        return (self.run / name).exists()


@pytest.fixture
def trial(tmp_path):
    trial = Trial(tmp_path)
    yield trial
    (tmp_path / "hold").unlink(missing_ok=True)


@pytest.fixture(params=["slurm", "lsf"])
def daemons(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("scheduler", "needs", "site"),
    [
        ("local", None, ""),
        ("slurm", "slurm", ""),
        ("lsf", "lsf", ""),
        ("lsf", "lsf", 'lsf_dialect = "openlava"'),
        ("submitit", None, ""),
        ("submitit", "slurm", ""),
    ],
    ids=["local", "slurm", "lsf", "openlava", "submitit", "submitit-slurm"],
)
def test_a_users_task_gives_every_id_once_in_order(request, trial, scheduler, needs, site):
    daemons = request.getfixturevalue(needs) if needs else None
    if "openlava" in site:
        daemons.configure(openlava=True)
    trial.submit(scheduler, "--wait", workers=3, site=site)
    assert trial.has("results.jsonl")
    trial.whole_result()
    assert (trial.status()["state"], trial.status()["scheduler"]) == ("finished", scheduler)
    wait_until(lambda: not daemons or not daemons.jobs())


def test_a_cancelled_workers_slices_go_to_the_other(daemons, trial):
    trial.hit_one_of_two(daemons.name, daemons.cancel, becomes="cancelled")
    trial.release()
    rows = trial.whole_result()
    assert {row["round"] for row in rows} == {1}
    assert sum(row["worker"] == 1 for row in rows) == 3, "what it had saved is not done again"


def test_a_requeued_worker_carries_on(daemons, trial):
    trial.submit(daemons.name, workers=1, hold=True)
    trial.wait_for_hold(1)
    daemons.requeue(trial.workers_job(), 1)
    trial.wait_for_hold(1, lives=2)
    trial.release()
    assert {row["round"] for row in trial.whole_result()} == {1}


def test_the_time_limit_leads_to_another_round(daemons, trial):
    if daemons.name == "lsf":
        daemons.configure(minute_s=15)
    trial.submit(daemons.name, "--set", "resources.time=1m", workers=1, hold=True)
    rounds = [row["round"] for row in trial.whole_result(timeout_s=240)]
    assert rounds.count(1) == 3
    last_words = {"slurm": "DUE TO TIME LIMIT", "lsf": "SIGUSR2"}[daemons.name]
    assert last_words in (trial.run / "logs" / "round1-worker-1.log").read_text()


def test_a_suspended_worker_that_wakes_does_no_harm(daemons, trial):
    trial.hit_one_of_two(daemons.name, daemons.suspend, becomes="suspended")
    (trial.folder / "go-2").touch()
    wait_until((trial.folder / "taken-over.2").exists)
    # Both now have the same records in flight.
    daemons.resume(trial.workers_job(), 1)
    trial.release()
    trial.whole_result()
    wait_until(lambda: not daemons.jobs())
    trial.whole_result()


def test_a_worker_that_stays_suspended_delays_nothing(daemons, trial):
    trial.hit_one_of_two(daemons.name, daemons.suspend, becomes="suspended")
    trial.release()
    trial.whole_result()
    wait_until(lambda: not daemons.jobs())


def test_an_array_limit_below_the_number_of_workers(lsf, trial):
    lsf.configure(max_array=2)
    assert "at most 2 workers" in trial.submit("lsf", "--wait", workers=5).stderr
    trial.whole_result()


def test_workers_that_a_throttle_keeps_pending_delay_nothing(daemons, trial):
    trial.submit(daemons.name, workers=4, site="throttle = 1")
    assert len({row["worker"] for row in trial.whole_result()}) == 1
    wait_until(lambda: not daemons.jobs())


def test_rounds_queued_beforehand_need_no_submission_from_a_node(daemons, trial):
    # On the nodes, the submit programs refuse.
    (trial.folder / "bin").mkdir()
    for program in ("sbatch", "bsub"):
        (trial.folder / "bin" / program).symlink_to("/bin/false")
    site = f"queued_rounds = 3\nsetup = ['PATH={trial.folder}/bin:$PATH']"
    trial.submit(daemons.name, workers=1, hold=True, site=site)
    assert len(daemons.jobs()) == 6
    trial.wait_for_hold(1)
    daemons.cancel(trial.workers_job(), 1)
    assert {row["round"] for row in trial.whole_result()} == {1, 2}
    wait_until(lambda: not daemons.jobs())


def test_cancel_is_final(daemons, trial):
    trial.submit(daemons.name, workers=2, hold=True)
    trial.wait_for_hold(1)
    call("cancel", trial.run)
    wait_until(lambda: not daemons.jobs())
    assert trial.status()["state"] == "cancelled"
    assert not trial.has("results.jsonl")
    assert not trial.has("rounds/2.json")


def test_odd_paths_arrive_intact(cluster, tmp_path):
    folder = tmp_path / 'it\'s "$(touch x)" 100%j\n#SBATCH --hold\n#BSUB -H'
    folder.mkdir()
    trial = Trial(folder)
    trial.submit(cluster, "--wait", workers=2)
    trial.whole_result()
    assert list(tmp_path.iterdir()) == [folder]
    assert not list(tmp_path.rglob("x"))


def test_a_refused_gather_leaves_no_workers_behind(lsf, trial):
    refused = trial.submit("lsf", workers=2, hold=True, site='gather_queue = "nope"', expect=1)
    assert "nope: No such queue" in refused.stderr
    wait_until(lambda: not lsf.jobs())
    assert len(lsf.submitted()) == 1


def test_lost_replies_make_no_second_job(lsf, trial):
    lsf.inject("bsub", "lose_reply", times=2)
    trial.submit("lsf", "--wait", workers=2)
    trial.whole_result()
    assert len(lsf.submitted()) == 3
