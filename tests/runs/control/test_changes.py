"""`resume` takes up each key that has changed, or names it in a refusal."""

import json
import os
import shlex
from pathlib import Path

import msgspec
import pytest

from fr_hpc.models import digests, weights
from fr_hpc.models.providers import ProviderSpec
from fr_hpc.runs.control import recovery
from fr_hpc.runs.job import JobFile, dotted
from fr_hpc.runs.state.directory import Run, open_runs
from fr_hpc.schedulers import Resources, Site
from fr_hpc.servers.spec import ServerSpec
from fr_hpc.tasks.factcheck import task as factcheck
from fr_hpc.tasks.factcheck.options import FactCheckOptions
from fr_hpc.tasks.generate.options import GenerateOptions
from tests.support import call, write_jsonl

RECORD = {"question": "Which colour?", "answer": "It is red.", "contexts": ["It is red."]}
JOB = {
    "input": "in.jsonl",
    "scheduler": "local",
    "site": "site.toml",
    "task": "generate",
    "resources.gpus": 2,
    "generate.server": "llm",
    "factcheck.nli_model": "judge",
    "factcheck.providers.hosted.kind": "openai",
    "factcheck.providers.hosted.model": "small",
    "servers.llm.kind": "vllm",
    "servers.llm.model": "lab/small",
    "servers.own.kind": "command",
    "servers.own.command": ["serve", "{port}"],
    "servers.named.url": "http://127.0.0.1:1",
    "servers.named.model": "small",
    "servers.unnamed.url": "http://127.0.0.1:1",
}
TAKEN = {
    "in_flight": 3, "processes": 3, "share_models": True, "record_timeout_s": 9,
    "stale_after_s": 9, "site": "lsf",
    "resources.workers": 3, "resources.cpus": 3, "resources.memory": "3GB", "resources.time": "3h",
    "factcheck.device": "cuda:1", "factcheck.max_concurrent": 3,
    "factcheck.known_pairs": False,
    **{f"factcheck.providers.hosted.{key}": 3 for key in ("concurrency", "timeout_s", "retries")},
    "factcheck.providers.hosted.key_env": "MY_KEY",
    "servers.llm.args": ["--enforce-eager"], "servers.llm.wrapper": ["nice"],
    "servers.llm.variables.A": "1", "servers.llm.gpus": [0, 1], "servers.llm.gpu_memory": 0.5,
    "servers.llm.env": "/opt/vllm", "servers.llm.folder": "/opt", "servers.llm.ready": "/up",
    **{f"servers.llm.{key}": 2 for key in ("replicas", "context_tokens", "concurrency")},
    **{f"servers.llm.{key}": 9 for key in ("start_timeout_s", "stall_timeout_s", "max_restarts")},
    "servers.named.url": "http://127.0.0.1:2", "servers.named.key_env": "MY_KEY",
}  # fmt: skip
REFUSED = {
    **{key: "other" for key in JobFile.__struct_fields__ if key.endswith("_field")},
    "input": "other.jsonl", "encoding": "cp1250", "turns": "last", "leave_out": ["*.txt"],
    "limit": 1, "slice_size": 2, "task": "factcheck", "scheduler": "lsf", "resources.gpus": 1,
    "servers.llm.kind": "ollama", "servers.llm.model": "lab/large", "servers.llm.revision": "v2",
    "servers.own.api": "chat", "servers.own.command": ["other", "{port}"],
    "servers.unnamed.url": "http://127.0.0.1:2", "servers.new.url": "http://127.0.0.1:2",
    "factcheck.providers.hosted.kind": "gemini", "factcheck.providers.hosted.model": "large",
    "factcheck.providers.hosted.url": "http://127.0.0.1:2",
    "factcheck.claims": "llm", "factcheck.judge": "llm", "factcheck.judge_models.hhem": "a/b",
    "factcheck.cascade_doubt": [0.1, 0.9], "factcheck.preset": "fast",
    "factcheck.precision": "bf16", "factcheck.nli_model": "a/b",
    **{f"{table}.{key}": "other" for table in ("factcheck", "generate")
       for key in ("stores", "corpus", "embedding_model")},
    "factcheck.search_type": "keyword", "generate.search_type": "keyword",
    "generate.server": "own", "generate.request.top_p": 0.5, "generate.temperature": 0.5,
    "generate.system": "Be brief.", "generate.prompt": "{question}", "generate.passages": 2,
    "sweep.limit": [1, 2], "reuse": "other",
}  # fmt: skip
# Any other number or switch of a task decides its results.
for table, kind in (("factcheck", FactCheckOptions), ("generate", GenerateOptions)):
    for field in msgspec.structs.fields(kind):
        if isinstance(usual := field.default, int | float) and f"{table}.{field.name}" not in TAKEN:
            other = {bool: not usual, int: usual + 1, float: usual / 2}[type(usual)]
            REFUSED.setdefault(f"{table}.{field.name}", other)


def write(name, keys):
    Path(name).write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))


@pytest.fixture
def submit(queue):
    Path("judge").mkdir()
    Path("judge/model.safetensors").write_bytes(b"weights")
    Path("site.toml").touch()
    write_jsonl(Path("in.jsonl"), [RECORD] * 4)

    def submit(job=JOB, *flags):
        write("job.toml", job)
        call("submit", "job.toml", "--run", "run", *flags)
        queue.clear()

    return submit


def saved(key):
    job = msgspec.json.decode(msgspec.json.encode(Run.open("run").job))
    return dotted(job | job["tables"])[key]


def test_the_lists_above_hold_every_key():
    tried = {key.split(".")[-1] for key in TAKEN | REFUSED}
    tried |= {key.split(".")[-2] for key in TAKEN | REFUSED if "." in key}
    kinds = (JobFile, Resources, ServerSpec, ProviderSpec, FactCheckOptions, GenerateOptions)
    keys = {key for kind in kinds for key in kind.__struct_fields__}
    assert keys - tried == {"servers", "providers", "calibration", "only"}  # tried by themselves


def test_each_key_that_decides_the_results_is_named_in_a_refusal(submit, queue):
    submit()
    before = Path("run/run.json").read_bytes()
    for key, value in REFUSED.items():
        write("job.toml", JOB | {key: value})
        said = call("resume", "run", expect=None).stderr
        assert (
            key.removesuffix(".limit")
            in said.partition("Changed since ")[2].split("A run keeps")[0]
        )
    assert not queue
    assert Path("run/run.json").read_bytes() == before


def test_only_is_refused_with_the_run_that_it_needs(submit):
    submit()
    write("job.toml", JOB | {"reuse": "other", "only": "flagged"})
    assert "only (None, now 'flagged')" in call("resume", "run", expect=None).stderr


def test_each_other_key_is_taken_up_and_can_be_taken_back(submit):
    submit()
    before = Run.open("run").job
    write("job.toml", JOB | TAKEN)
    named = call("resume", "run").stderr.partition("Taking up the new ")[2]
    for key, value in TAKEN.items():
        assert key in named
        assert saved(key) == value
    write("job.toml", JOB)
    call("resume", "run")
    assert Run.open("run").job == before


def test_a_fit_that_is_added_is_refused(submit, monkeypatch):
    submit()
    settings = factcheck.FactCheckTask.settings
    monkeypatch.setattr(
        factcheck.FactCheckTask,
        "settings",
        lambda task: (
            (now := settings(task))
            | {"factcheck": now["factcheck"] | {"calibration": {"judges": ["nli"]}}}
        ),
    )
    write("job.toml", JOB | {"factcheck.calibration": ""})
    assert "factcheck.calibration" in call("resume", "run", expect=2).stderr


def test_a_key_that_a_flag_had_replaced_follows_the_job_file_once_that_changes(submit):
    submit(JOB, "--workers", "2", "--limit", "3")
    call("resume", "run")
    assert saved("resources.workers") == 2
    write("job.toml", JOB | {"resources.workers": 3})
    call("resume", "run")
    assert saved("resources.workers") == 3
    write("job.toml", JOB | {"resources.workers": 3, "limit": 4})
    assert "limit (3, now 4)" in call("resume", "run", expect=2).stderr


@pytest.mark.parametrize("job_file_stays", [True, False])
def test_a_changed_profile_is_taken_up_and_a_broken_one_is_named(submit, job_file_stays):
    write("site.toml", {"queue": "short", "resources.memory": "2GB"})
    submit({key: value for key, value in JOB.items() if key != "scheduler"}, "--scheduler=local")
    if not job_file_stays:
        Path("job.toml").unlink()
    write("site.toml", {"queue": "long", "resources.memory": "3GB"})
    assert "resources.memory, site.queue" in call("resume", "run").stderr
    assert saved("resources.memory") == "3GB"
    write("site.toml", {"queu": "long"})
    assert "unknown key 'queu'" in call("resume", "run", expect=2).stderr
    Path("site.toml").unlink()
    call("resume", "run")
    assert Run.open("run").manifest.site.queue == "long"
    Path("site.toml").touch()
    call("resume", "run")
    assert Run.open("run").manifest.site == Site()


def test_a_sweep_and_its_index_job_take_up_what_each_of_them_uses(submit):
    write_jsonl(Path("docs.jsonl"), [{"text": "It is red."}])
    job = {key: value for key, value in JOB.items() if "generate" not in (key[:8], value)}
    job |= {"factcheck.corpus": "docs.jsonl", "sweep.factcheck.judge": ["nli", "llm"]}
    submit(job)
    write("job.toml", job | {"servers.llm.args": ["--enforce-eager"], "resources.cpus": 3})
    call("resume", "run")
    embedded, served = open_runs("run")
    assert (embedded.job.servers, served.job.servers["llm"].args) == ({}, ("--enforce-eager",))
    assert {run.job.resources.cpus for run in (embedded, served, *served.needs)} == {3}
    assert served.needs[0].job.task == "index"


def test_it_says_when_the_input_has_grown(submit):
    submit()
    assert "The input" not in call("resume", "run").stderr
    write_jsonl(Path("in.jsonl"), [RECORD] * 5)
    said = call("resume", "run").stderr
    assert "The input has grown" in said
    assert "(answers: 4)" in said


def test_other_weights_in_the_judges_folder_are_refused_with_a_submit_that_works(submit, queue):
    submit(JOB, "--limit", "3", "--set", 'generate.system="7"', "--set", "servers.llm.gpus=[1]")
    Path("judge/README.md").write_text("Notes are no weights.")
    call("resume", "run")
    Path("judge/model.safetensors").write_bytes(b"Weights")
    said = call("resume", "run", expect=2).stderr
    assert f"the weights of {Path('judge').absolute()} (" in said
    call(*shlex.split(said.splitlines()[-1])[1:])
    assert Run.open("run-2").manifest.given == Run.open("run").manifest.given


def test_after_an_upgrade_a_run_stops_at_once_and_still_opens(submit, queue, monkeypatch):
    submit()
    monkeypatch.setattr(factcheck, "RULES_VERSION", "next")
    recovery.advance(run := Run.open("run"), 1)
    assert "the rules (" in run.why_stopped()
    assert f"with frhpc {run.manifest.frhpc_version}" in call("resume", "run", expect=2).stderr
    assert not queue
    assert "stopped" in call("status", "run", expect=1).stdout
    call("gather", "run", "--partial", expect=1)


def test_large_weights_are_read_once_and_again_when_they_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "_REMEMBERED_FROM_BYTES", 0)
    reads, read = [], digests._read
    monkeypatch.setattr(digests, "_read", lambda path: reads.append(path) or read(path))
    (file := tmp_path / "embedder/2_Dense/model.safetensors").parent.mkdir(parents=True)
    file.write_bytes(b"one")
    first, before = weights.version(str(tmp_path / "embedder")), file.stat()
    assert weights.version(str(tmp_path / "embedder")) == first
    assert reads == [file]
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_bytes(b"two")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert weights.version(str(tmp_path / "embedder")) != first
