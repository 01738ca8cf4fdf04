import re
import tomllib

import pytest

from fr_hpc.preflight.starter import write_starter
from fr_hpc.runs.job_file import load_job
from fr_hpc.schedulers import Site, get_scheduler, load_site
from fr_hpc.schedulers.base import Queue
from fr_hpc.schedulers.cluster import Cluster
from fr_hpc.schedulers.site import user_profiles
from tests.support import call


def start(folder):
    notes = []
    write_starter(folder, notes.append)
    return tomllib.loads((folder / "job.toml").read_text()), "\n".join(notes)


def test_an_empty_folder_becomes_a_job_that_can_be_submitted(cluster, tmp_path):
    assert "frhpc submit" in call("init", cwd=tmp_path).stdout
    call("submit", "--dry-run", "--run", "run", cwd=tmp_path)
    (script,) = (tmp_path / "run" / "scripts").glob("*worker*")
    expected = {"local": "By hand: bash", "slurm": "--partition=gpu\n", "lsf": "#BSUB -q normal\n"}
    assert expected[cluster] in script.read_text()
    gather_queue = {"local": None, "slurm": None, "lsf": "normal"}[cluster]
    assert load_site(str(tmp_path / "site.toml")).gather_queue == gather_queue


def test_every_commented_line_is_a_valid_setting(cluster, tmp_path):
    start(tmp_path)
    (tmp_path / "my-templates").mkdir()
    for path in (tmp_path / "job.toml", tmp_path / "site.toml"):
        text = re.sub(r"(?m)^# (\w+ = |\[)", r"\1", path.read_text())
        path.write_text(text.replace("gpus = 0", "gpus = 1"))
    assert load_site(str(tmp_path / "site.toml")).throttle == 16
    assert load_job(tmp_path / "job.toml", {}, Site()).servers["llm"].kind == "vllm"


def test_nothing_is_overwritten(tmp_path):
    for name in ("job.toml", "site.toml"):
        (tmp_path / name).write_text("# mine")
    _, notes = start(tmp_path)
    assert "Kept job.toml" in notes
    assert [path.read_text() for path in tmp_path.iterdir()] == ["# mine", "# mine"]


def test_a_users_default_profile_stays_in_force(tmp_path):
    user_profiles().mkdir(parents=True)
    (user_profiles() / "default.toml").touch()
    job, _ = start(tmp_path)
    assert "site" not in job
    assert not (tmp_path / "site.toml").exists()


@pytest.mark.parametrize(
    ("answers", "documents"),
    [('my "answers" é.csv', "corpus.jsonl.gz"), ("z.jsonl", "docs/"), ("b.csv", "a larger.csv")],
)
def test_the_folders_own_data_is_used(tmp_path, answers, documents):
    for name in (answers, documents, "package.json"):
        (tmp_path / name).mkdir() if name.endswith("/") else (tmp_path / name).write_text(name)
    job, _ = start(tmp_path)
    assert (job["input"], job["factcheck"]["corpus"]) == (answers, documents.rstrip("/"))
    assert not (tmp_path / "answers.jsonl").exists()


@pytest.mark.parametrize(
    ("files", "corpus"),
    [
        (["handbook/a/leave.md", "handbook/pay.txt", "misc/todo.txt"], "handbook"),
        (["env/pyvenv.cfg", "env/a.txt", "README.md", "pay.pdf"], "*.pdf"),
    ],
)
def test_documents_are_found_by_their_kind(tmp_path, files, corpus):
    for name in ("answers.jsonl", *files):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert start(tmp_path)[0]["factcheck"]["corpus"] == corpus


@pytest.mark.parametrize(
    ("answers", "workers", "gpus", "queue"), [(6, 1, 0, "normal"), (15_000, 2, 1, "gpu")]
)
def test_the_request_suits_the_number_of_answers(lsf, tmp_path, answers, workers, gpus, queue):
    (tmp_path / "answers.csv").write_text("text\n" + "It is red.\n" * answers)
    resources = start(tmp_path)[0]["resources"]
    assert (resources["workers"], resources["gpus"]) == (workers, gpus)
    assert load_site(str(tmp_path / "site.toml")).queue == queue


def test_a_users_documents_get_no_example_beside_them(tmp_path):
    (tmp_path / "handbook").mkdir()
    (tmp_path / "handbook/pay.md").touch()
    job, notes = start(tmp_path)
    assert (job.get("input"), job["factcheck"]["corpus"]) == (None, "handbook")
    assert "Set `input`" in notes


def test_answers_with_their_own_contexts_need_no_corpus(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"answer": "Red.", "retrieved_contexts": ["It is red."]}')
    assert "against their own contexts." in start(tmp_path)[1]


def test_a_users_answers_are_never_checked_against_the_example(tmp_path):
    (tmp_path / "answers.jsonl").touch()
    job, notes = start(tmp_path)
    assert "Set `factcheck.corpus`" in notes
    assert "corpus" not in job["factcheck"]
    assert not (tmp_path / "docs.jsonl").exists()


def test_openlava_and_the_memory_unit_are_recognised(lsf, tmp_path):
    lsf.configure(openlava=True, memory_unit="GB", per_task=True)
    job, _ = start(tmp_path)
    site = load_site(str(tmp_path / "site.toml"))
    assert (site.lsf_dialect, site.memory_unit, job["resources"]["gpus"]) == ("openlava", "GB", 0)
    assert site.memory_scope == "task"


def test_slurms_partitions_are_read(monkeypatch, tmp_path):
    table = (
        "cpu*|up|infinite|(null)\nold|down|1:00:00|gpu:4\ndebug|up|30:00|gpu:2\n"
        "ai|up|1-00:00:00|gpu:h100:4(S:0-1)\nai|up|1-00:00:00|gpu:a100:8,mps:100"
    )
    monkeypatch.setattr(Cluster, "ask", lambda *_: table)
    assert get_scheduler("slurm", Site(), tmp_path).survey()[0] == [
        Queue("cpu", is_default=True),
        Queue("debug", has_gpus=True),
        Queue("ai", has_gpus=True, gpu_types={"a100", "h100"}),
    ]
