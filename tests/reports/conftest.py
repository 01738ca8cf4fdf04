import pytest

from fr_hpc.runs.state.directory import open_runs
from tests.support import call, write_jsonl


@pytest.fixture(scope="session")
def planned(tmp_path_factory):
    """The folder of a real dry run of a sweep. Tests give its variants the results they need."""
    folder = tmp_path_factory.mktemp("planned")
    write_jsonl(folder / "answers.jsonl", [{"text": "It is red.", "contexts": ["It is red."]}])
    (folder / "job.toml").write_text(
        'input = "answers.jsonl"\n[sweep]\n"factcheck.min_grounding_score" = [0.7, 0.75]\n'
    )
    call("submit", "job.toml", "--run", "sweep", "--scheduler", "local", "--dry-run", cwd=folder)
    return folder / "sweep"


@pytest.fixture
def finish(planned):
    """Write the rows as a variant's results, and return that run."""
    runs = open_runs(planned)

    def finish(rows, variant=0):
        write_jsonl(runs[variant].results, rows)
        return runs[variant]

    yield finish
    for run in runs:
        run.results.unlink(missing_ok=True)
        run.timings.unlink(missing_ok=True)
