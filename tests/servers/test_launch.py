"""What each kind is started with, and on which GPU."""

import asyncio
import json
import os
import tempfile
from pathlib import Path

import pytest

from fr_hpc.errors import ServerError, SettingsError
from fr_hpc.models import gpus
from fr_hpc.servers import Server, Servers, ServerSpec
from tests.servers.launching import environment, say, standin, starts, stats
from tests.standins.nvml import Card
from tests.support import wait_until


def after(flag, start):
    return start["argv"][start["argv"].index(flag) + 1]


async def test_vllm_starts_private_quiet_offline_and_pinned(tmp_path, monkeypatch, hub_cache):
    snapshot = hub_cache("a/b", {"model.safetensors": ""})
    long_temp = tmp_path / ("t" * 80)
    long_temp.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long_temp))
    inherited = {"CUDA_VISIBLE_DEVICES": "4,GPU-abc,MIG-def", "ROCR_VISIBLE_DEVICES": "4"}
    for name, value in (inherited | {"VLLM_PORT": "9", "MINE": "kept"}).items():
        monkeypatch.setenv(name, value)
    spec = ServerSpec(
        kind="vllm",
        model="a/b",
        env=environment(tmp_path, "vllm"),
        gpus=[2, 1],
        args=["--hf-overrides", '{"a": 1}'],
        variables={"HF_TOKEN": "$MINE"},
    )
    async with Server(spec) as server:
        assert await server.chat(say("hi")) == "hi"
    (start,) = starts(tmp_path)
    variables = start["variables"]
    assert after("serve", start) == str(snapshot)
    assert after("--host", start) == "127.0.0.1"
    assert after("--tensor-parallel-size", start) == "2"
    assert after("--gpu-memory-utilization", start) == "0.9"
    assert after("--hf-overrides", start) == '{"a": 1}'
    assert variables["CUDA_VISIBLE_DEVICES"] == "MIG-def,GPU-abc"
    assert not variables.keys() & {"ROCR_VISIBLE_DEVICES", "VLLM_PORT"}
    assert variables["VLLM_API_KEY"] == server.key not in " ".join(start["argv"])
    assert variables["VLLM_NO_USAGE_STATS"] == variables["HF_HUB_OFFLINE"] == "1"
    assert variables["VLLM_USE_FLASHINFER_SAMPLER"] == "0"
    assert json.loads(after("--structured-outputs-config", start))["disable_any_whitespace"]
    assert variables["HF_TOKEN"] == "kept"
    assert len(variables["VLLM_RPC_BASE_PATH"]) < 60
    assert Path(variables["TRITON_CACHE_DIR"]).parent == Path(variables["TMPDIR"])
    assert not Path(variables["TMPDIR"]).exists()


async def test_kev_may_fall_back_to_neither_another_model_nor_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    env = environment(tmp_path, "kev")
    spec = ServerSpec(kind="kev", model="a/b", revision="v1", env=env, gpus=[0, 1], replicas=2)
    async with Server(spec) as server:
        answers = await server.decide("s", {"q": {"type": "noul", "instructions": "?"}})
    assert answers["q"]["noul"] == 0.1
    assert {each["variables"]["CUDA_VISIBLE_DEVICES"] for each in starts(tmp_path)} == {"4", "6"}
    start = starts(tmp_path)[0]
    assert after("--run", start) == after("--fallback", start) == "a/b@v1"
    assert (after("-m", start), after("--device", start)) == ("kev.serve", "cuda")


async def test_kev_is_warm_when_ready_and_keeps_its_kernels(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "file/unwritable"))
    env = environment(tmp_path, "kev", "--compile-s", 0.3)
    async with Server(ServerSpec(kind="kev", model="a/b", env=env, start_timeout_s=99)) as server:
        assert stats(server.url)["requests"] == 2
        assert server.timings().startup_s > 0.3
    variables = starts(tmp_path)[0]["variables"]
    assert variables["KEV_DEVICE_PROBE_TIMEOUT"] == "99"
    assert os.access(variables["TRITON_CACHE_DIR"], os.W_OK)


async def test_a_wrapper_goes_in_front_and_may_stay_the_parent(tmp_path):
    (tmp_path / "wrap").write_text('#!/bin/sh\nWRAPPED=$1; export WRAPPED; shift; "$@"; exit\n')
    (tmp_path / "wrap").chmod(0o755)
    spec = standin("--starts", "starts", wrapper=["./wrap", "yes"], gpus=[]).relative_to(tmp_path)
    async with Server(spec):
        assert starts(tmp_path)[0]["variables"]["WRAPPED"] == "yes"


async def test_servers_start_together_unless_they_share_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    flags = ["--load-until", tmp_path / "loaded", "--starts", tmp_path / "starts"]
    positions = {"first": 0, "second": 0, "apart": 1}
    servers = Servers({name: standin(*flags, gpus=[at]) for name, at in positions.items()})
    starting = asyncio.create_task(servers.__aenter__())
    await asyncio.to_thread(wait_until, lambda: len(starts(tmp_path)) >= 2)
    early = asyncio.create_task(servers["second"].chat(say("hi")))
    (tmp_path / "loaded").touch()
    await starting
    try:
        assert await early == "hi"
    finally:
        await servers.__aexit__()
    *together, last = starts(tmp_path)
    assert {each["variables"]["CUDA_VISIBLE_DEVICES"] for each in together} == {"4", "6"}
    assert last["time"] > (tmp_path / "loaded").stat().st_mtime


async def test_a_gpu_beyond_the_inherited_ones_is_refused(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4")
    with pytest.raises(SettingsError, match="position 1, but a worker has 1 GPU"):
        await Server(standin(gpus=[1])).__aenter__()


@pytest.mark.parametrize(
    ("runs_on", "error"), [("GPU-b", None), ("GPU-a", "runs on GPU-a"), (None, "on the CPU")]
)
async def test_nvml_confirms_the_gpu(tmp_path, monkeypatch, install_nvml, runs_on, error):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    pids = {runs_on: lambda: starts(tmp_path)[0]["pids"]}
    install_nvml(*(Card(uuid, pids=pids.get(uuid, list)) for uuid in ("GPU-a", "GPU-b")))
    server = Server(ServerSpec(kind="vllm", model="a/b", env=environment(tmp_path, "vllm")))
    if error:
        with pytest.raises(ServerError, match=error):
            await server.__aenter__()
    else:
        async with server:
            assert server.timings().gpus == ["GPU-b"]


async def test_a_command_must_be_on_its_gpu_once_it_has_answered(monkeypatch, install_nvml):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    install_nvml(Card("GPU-a"))
    async with Server(standin(gpus=[0])) as server:
        assert stats(server.url)["requests"] == 0
        with pytest.raises(ServerError, match="on the CPU"):
            while True:
                await server.chat(say("hi"))


def test_what_nvml_cannot_know_is_no_error(install_nvml):
    host_pid = 2**30  # as seen from inside a container
    install_nvml(Card("GPU-a", pids=lambda: [host_pid]))
    assert gpus.confirm([os.getpid()], ["0"]) == ["GPU-a"]
    install_nvml(Card("GPU-a", "T4", pids=lambda: [os.getpid()]), Card("GPU-b", "H100"))
    assert gpus.confirm([os.getpid()], ["1"]) == ["GPU-a"]  # CUDA puts the faster card first


def test_the_allocation_is_the_variable_or_else_the_machine(monkeypatch, install_nvml):
    install_nvml(Card("GPU-a"), Card("GPU-b"))
    for value, entries in {"4, 6": ["4", "6"], "": [], "NoDevFiles": [], "-1": []}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
        assert gpus.allocation() == entries
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert gpus.allocation() == ["GPU-a", "GPU-b"]
