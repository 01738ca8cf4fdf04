import sys

import pytest

from fr_hpc.models.client import faults
from tests.standins.nvml import Nvml


@pytest.fixture(autouse=True)
def no_gpus_and_short_pauses(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(faults, "LONGEST_BACKOFF_S", 1.5)


@pytest.fixture
def install_nvml(monkeypatch):
    return lambda *cards, **more: monkeypatch.setitem(sys.modules, "pynvml", Nvml(*cards, **more))


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty cache of models, and a function that puts one there."""
    cache = tmp_path / "hub"
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))

    def put(name, files, commit="c0ffee"):
        root = cache / f"models--{name.replace('/', '--')}"
        (root / "refs").mkdir(parents=True, exist_ok=True)
        (root / "refs/main").write_text(commit)
        snapshot = root / "snapshots" / commit
        snapshot.mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            (snapshot / file).write_text(content)
        return snapshot

    return put
