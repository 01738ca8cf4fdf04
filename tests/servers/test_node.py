"""What a GPU server needs of its node."""

import sys

import pytest

from fr_hpc.errors import BackendError, ServerError
from fr_hpc.preflight.smoke import check
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.task import load_task
from fr_hpc.schedulers import Site
from fr_hpc.servers import Server, Servers, ServerSpec, node
from fr_hpc.tasks.placing import place
from tests.servers.launching import environment, standin, table, write_job
from tests.standins.nvml import Card


@pytest.fixture
def env(tmp_path, monkeypatch):
    """A venv for vLLM on a node that has all it needs."""
    for file in ("base/bin/python3.12", "base/include/python3.12/Python.h"):
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
    environment(tmp_path, "vllm")
    (tmp_path / "vllm/bin/python3").symlink_to(tmp_path / "base/bin/python3.12")
    monkeypatch.setenv("CC", sys.executable)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    return tmp_path / "vllm"


def problems(env):
    spec = ServerSpec(kind="vllm", model="a/b", env=str(env))
    return "\n".join(node.problems(spec, f"{env}/bin/vllm"))


def test_the_driver_must_suit_the_cuda_of_the_environments_torch(env, install_nvml):
    install_nvml(Card("GPU-a"), cuda=12040)
    assert "built for CUDA 13, and this node has driver 580.65 (CUDA 12.4)" in problems(env)
    (torch := env / "lib/python3.12/site-packages/torch").mkdir(parents=True)
    (torch / "version.py").write_text("cuda: Optional[str] = '12.8'\n")
    assert problems(env) == ""


def test_a_missing_compiler_header_or_python_is_named(env, tmp_path, monkeypatch):
    (tmp_path / "base/include/python3.12/Python.h").unlink()
    assert "lacks Python.h" in problems(env)
    (tmp_path / "base/bin/python3.12").unlink()
    monkeypatch.setenv("CC", "no-such-cc")
    assert "python3.12, which" in problems(env)
    assert "no no-such-cc" in problems(env)


def test_check_reports_them(env, tmp_path, install_nvml, hub_cache):
    install_nvml(Card("GPU-a"), cuda=12040)
    hub_cache("a/b", {"model.safetensors": ""})
    (tmp_path / "mine.py").write_text("def run(record, servers): ...")
    llm = {"kind": "vllm", "model": "a/b", "env": str(env)}
    job = write_job(tmp_path, task="mine:run", servers={"llm": llm}, resources={"gpus": 1})
    report = check(job, {}, tmp_path / "runs", here=True, note=print)
    assert any("newer driver" in f.detail for f in report.findings if f.status == "problem")


async def test_two_servers_are_not_started_on_one_exclusive_gpu(monkeypatch, install_nvml):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    install_nvml(Card("GPU-a", is_exclusive=True))
    with pytest.raises(ServerError, match=r"a, b share GPU 0.*exclusive-process.*gpu_mode"):
        await Servers({name: standin(gpus=[0]) for name in "ab"}).__aenter__()


async def test_embedded_models_keep_off_a_servers_exclusive_gpu(
    tmp_path, monkeypatch, install_nvml
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    install_nvml(Card("GPU-a", is_exclusive=True))
    job = write_job(tmp_path, servers={"llm": table(gpus=[0])}, resources={"gpus": 1})
    with pytest.raises(BackendError, match="judge would share a GPU with server 'llm'"):
        await load_task(load_job(job, {}, Site())).start({})
    assert place(load_job(job, {}, Site())) == "cpu"


@pytest.mark.parametrize(
    ("said", "cure"),
    [
        ("RuntimeError: The NVIDIA driver on your system is too old", "newer driver"),
        ("fatal error: Python.h: No such file or directory", "python3-devel"),
        ("RuntimeError: Failed to find C compiler.", "set CC"),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "exclusive-process"),
    ],
)
async def test_a_failed_start_gets_the_cure_for_what_its_log_says(said, cure):
    spec = ServerSpec(kind="command", command=["sh", "-c", 'echo "$0"; seq 50', said, "{port}"])
    with pytest.raises(ServerError, match=cure):
        await Server(spec).__aenter__()
