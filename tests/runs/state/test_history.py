import json
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

import fr_hpc
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.history import read_history
from tests.support import write_jsonl

IDS = ["007", 7, "a\nb", "é\u2028"]
rows = st.lists(st.tuples(st.sampled_from(IDS), st.sampled_from(["ok", "error"])), max_size=6)


@given(st.lists(st.tuples(rows, st.integers(0, 30)), min_size=1, max_size=4))
def test_ok_beats_error_then_the_earlier_attempt_wins_and_a_torn_line_is_ignored(attempts):
    with tempfile.TemporaryDirectory() as folder:
        records = write_jsonl(Path(folder, "in.jsonl"), [{"id": id_} for id_ in IDS])
        settings = {"task": "json:loads", "slice_size": len(IDS)}
        path = Path(folder, "run")
        fr_hpc.submit(input=records, run=path, scheduler="local", settings=settings, dry_run=True)
        run, whole = Run.open(path), []
        for number, (written, torn) in enumerate(attempts, 1):
            saved = [{"id": id_, "status": status, "attempt": number} for id_, status in written]
            file = write_jsonl(run.attempt_file(0, number, "jsonl"), saved)
            file.write_text(file.read_text() + json.dumps({"id": 7, "status": "ok"})[:torn])
            whole += saved
        history = read_history(run, 0, len(attempts))
    for position, id_ in enumerate(IDS):
        own = [row for row in whole if row["id"] == id_]
        if own:
            best = min(own, key=lambda row: (row["status"] != "ok", row["attempt"]))
            assert history.row_at(position) == best
        else:
            assert position in history.missing
