import asyncio
import json
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path

import pytest

from fr_hpc.errors import ServerError, SettingsError
from fr_hpc.models import weights
from fr_hpc.servers import Server, ServerSpec
from fr_hpc.servers.process import free_port
from tests.servers.launching import environment, starts, survivors, write_answers, write_job
from tests.support import frhpc

WEIGHTS = {"model.safetensors": ""}


@pytest.fixture(autouse=True)
def hub_on_loopback(monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def kev_checkpoint(hub_cache, files, revision="abc123"):
    """head.pt is laid out as torch.save does it. The training arguments come first."""
    snapshot = hub_cache("o/kev", files)
    meta = {"args": {"base": "o/base", "base_revision": ""}, "head": OrderedDict(w=Path("w"))}
    meta |= {"base": "o/base", "base_revision": revision}
    with zipfile.ZipFile(snapshot / "head.pt", "w") as archive:
        archive.writestr("head/data.pkl", pickle.dumps(meta, protocol=2))


def test_a_model_is_staged_only_with_all_its_shards(hub_cache):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})
    hub_cache("o/m", {"config.json": "{}"})
    assert not weights.is_staged("o/m")
    hub_cache("o/m", {"model.safetensors.index.json": index, "1.safetensors": ""})
    assert not weights.is_staged("o/m")
    hub_cache("o/m", {"2.safetensors": ""})
    assert weights.is_staged("o/m")
    assert not weights.is_staged("o/m@v2")


def test_a_pinned_server_keeps_its_commit_when_the_cache_moves_on(hub_cache):
    hub_cache("o/m", WEIGHTS, "01d")
    pinned = ServerSpec(kind="vllm", model="o/m").pinned()
    hub_cache("o/m", WEIGHTS, "0e3")
    assert [weights.revision(model) for model in pinned.hub_models()] == ["01d"]
    assert weights.stage("o/m") == "0e3"


@pytest.mark.parametrize("is_adapter", [True, False])
def test_staging_kev_fetches_its_base_at_the_revision_in_its_head(
    hub_cache, monkeypatch, is_adapter
):
    asked = []

    def download(model, with_weights):
        asked.append((model, with_weights))
        if model == "o/kev":
            kev_checkpoint(
                hub_cache, WEIGHTS | ({"adapter_config.json": "{}"} if is_adapter else {})
            )
            assert not weights.is_staged("o/kev")
        else:
            hub_cache("o/base", WEIGHTS if with_weights else {"tokenizer.json": "{}"}, "abc123")

    monkeypatch.setattr(weights, "_download", download)
    assert weights.stage("o/kev") == "c0ffee"
    assert asked == [("o/kev", True), ("o/base@abc123", is_adapter)]
    assert weights.is_staged("o/kev")


@pytest.mark.parametrize("revision", ["", None])
def test_a_kev_without_a_base_revision_takes_the_bases_main(hub_cache, revision):
    kev_checkpoint(hub_cache, WEIGHTS | {"adapter_config.json": "{}"}, revision)
    hub_cache("o/base", WEIGHTS)
    assert weights.is_staged("o/kev")


def test_stage_prints_revisions_and_names_everything_that_it_could_not_get(tmp_path, hub_cache):
    hub_cache("o/llm", WEIGHTS)
    servers = {"llm": {"kind": "vllm", "model": "o/llm"}, "kev": {"kind": "kev", "model": "o/kev"}}
    job = write_job(tmp_path, servers=servers, factcheck={"corpus": "docs", "nli_model": "o/nli"})
    done = frhpc("stage", job, expect=1)
    assert done.stdout == "o/llm  c0ffee\n"
    for model in ("o/kev", "o/nli", "sentence-transformers/all-MiniLM-L6-v2"):
        assert f"Can't download {model}" in done.stderr


def test_submit_to_a_cluster_notices_missing_weights_first(tmp_path, hub_cache, lsf):
    job = write_job(
        tmp_path,
        input=write_answers(tmp_path),
        factcheck={"judge": "llm"},
        servers={"llm": {"kind": "vllm", "model": "o/llm"}},
    )
    done = frhpc("submit", job, "--scheduler", "lsf", "--run", tmp_path / "run", expect=2)
    assert f"frhpc stage {job}" in done.stderr
    assert lsf.submitted() == {}


async def test_an_ollama_decision_model_is_pulled_and_must_be_on_its_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "models"))
    env = environment(tmp_path, "ollama", "--on-gpu", 0.4)
    table = {"kind": "ollama", "model": "nimble", "api": "systemone", "env": env}
    spec = ServerSpec(**table)
    assert spec.missing_weights() == ["nimble"]
    with pytest.raises(ServerError, match="frhpc stage"):
        await Server(spec).__aenter__()

    job = write_job(tmp_path, task="mine:run", servers={"decider": table})
    assert frhpc("stage", job).stdout.startswith("nimble  ")
    assert spec.missing_weights() == survivors(tmp_path) == []
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@127.0.0.1:{free_port()}")
    async with Server(spec) as server:
        assert await server.decide("s", {"q": {"type": "noul", "instructions": "?"}})
    assert "HTTPS_PROXY" not in starts(tmp_path)[-1]["variables"]  # Ollama would log it

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(ServerError, match="only 40% of the model is on the GPU"):
        await Server(spec).__aenter__()


async def test_safetensors_are_refused_for_an_ollama_that_no_longer_converts_them(
    tmp_path, hub_cache
):
    env = str(environment(tmp_path, "ollama"))
    hub_cache("owner/name", {"model.safetensors": ""})
    (gguf := tmp_path / "model.gguf").touch()
    spec = ServerSpec(kind="ollama", model="owner/name", env=env)
    with pytest.raises(SettingsError, match=r"no longer converts.*hf.co/OWNER"):
        await asyncio.to_thread(spec.server_kind.stage, "owner/name")
    with pytest.raises(ServerError, match="no longer converts"):
        await Server(spec).__aenter__()
    kind = ServerSpec(kind="ollama", model=str(gguf), env=env).server_kind
    assert await asyncio.to_thread(kind.stage, str(gguf)) == str(gguf)
