"""Every embedded model of a job is placed by one rule, and a run keeps its precision."""

import sys

import pytest

from fr_hpc import BackendError, LocalVectorDB
from fr_hpc.models import shared
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.task import load_task
from fr_hpc.schedulers import Site
from fr_hpc.store import embedding
from fr_hpc.tasks.placing import place
from tests.servers.launching import table, write_job
from tests.standins.nvml import Card, Nvml
from tests.store import word_model

WRITING = {"passages": 1, "stores": "kb"}


@pytest.fixture
def task_for(tmp_path, monkeypatch):
    """On a node with three GPUs that torch can't use. Only the CPU has the store's model."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    monkeypatch.setitem(sys.modules, "pynvml", Nvml(*(Card(f"GPU-{n}") for n in "abc")))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr(shared, "_judges_gpus", None)
    monkeypatch.setitem(embedding._models, (word_model.NAME, "cpu"), word_model.Model())
    LocalVectorDB(tmp_path / "kb", embedding_model=word_model.NAME)
    (tmp_path / "in.txt").write_text("A text.")

    def task_for(**keys):
        usual = {"input": "in.txt", "servers": {"llm": table(gpus=[1])}, "resources": {"gpus": 3}}
        return load_task(load_job(write_job(tmp_path, **usual | keys), {}, Site()))

    return task_for


@pytest.mark.parametrize(
    ("keys", "cure"),
    [
        ({"task": "index", "index": {"store": "kb"}}, "resources.gpus = 0"),
        ({"factcheck": {"judge": "llm", "stores": "kb"}}, 'factcheck.device = "cpu"'),
        ({"generate": WRITING}, 'generate.device = "cpu"'),
    ],
)
async def test_no_embedder_falls_to_the_cpu_in_silence(task_for, keys, cure):
    with pytest.raises(BackendError, match=f"can't use the GPU.*{cure}"):
        await task_for(**keys).start({})


def test_nor_does_a_model_on_a_node_whose_driver_is_gone(task_for, monkeypatch):
    monkeypatch.setattr("fr_hpc.models.gpus.nvml", lambda: None)
    with pytest.raises(BackendError, match="No NVIDIA driver"):
        place(task_for().job)


async def test_the_writers_embedder_keeps_off_its_servers_exclusive_gpu(task_for):
    sys.modules["pynvml"].cards[0].is_exclusive = True
    assert await task_for(generate=WRITING, servers={"llm": table(gpus=[0])}).start({})


def test_the_cpu_that_a_job_asks_for_holds_for_its_index_too(task_for, tmp_path):
    task = task_for(factcheck={"corpus": "in.txt", "device": "cpu"})
    assert task.prepare(tmp_path / "shared", print)[1].resources.gpus == 0


def test_a_judge_gets_the_gpus_that_no_server_has(task_for, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    place(task_for().job, has_judge=True)
    assert shared._judges_gpus == ("cuda:0", "cuda:2")


def test_a_run_pins_what_auto_means(task_for):
    def pinned(**factcheck):
        return task_for(factcheck=factcheck).versions()["the precision"]

    assert pinned(top_k=1) == pinned(device="cuda:2") != pinned(device="cpu")
    assert pinned(precision="fp32") == pinned(precision="fp32", device="cpu")
