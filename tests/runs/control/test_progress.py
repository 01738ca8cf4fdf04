from pathlib import Path

import pytest

from fr_hpc.runs.control.status import run_status
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.heartbeat import Heartbeat
from fr_hpc.runs.state.speed import Speedometer
from tests.support import call, write_jsonl


def test_records_that_end_together_give_their_true_speed():
    speed = Speedometer()
    for second in range(31):
        speed.note(second, second // 30)  # one of a batch of 16 is early
    assert speed.per_s is None
    for second in range(31, 200):
        speed.note(second, 1 + 16 * (second // 30 - 1))
    assert speed.per_s == pytest.approx(16 / 30)
    assert [speed.uncounted(second) for second in (195, 999)] == pytest.approx([8, 16])


def test_an_index_job_counts_documents_also_within_a_shard(queue):
    write_jsonl(Path("docs.jsonl"), [{"id": n, "text": f"It is {n}."} for n in range(300)])
    call("index", "docs.jsonl", "--store=kb", "--run=run", "--scheduler=local", "--workers=2")
    heartbeat = Heartbeat(run := Run.open("run"), 1, 1)
    report = heartbeat.report
    report.state, report.open_slices, report.open_items, report.per_s = (
        "working",
        {1: (0, 0)},
        50,
        2,
    )
    heartbeat.beat()
    run.mark_done(0, 0)
    status = run_status(run, None)
    assert (status.unit, status.done, status.left, status.left_s) == ("documents", 200, 100, 50)
