import pytest

from fr_hpc.models.client import faults


@pytest.fixture(autouse=True)
def no_gpus_and_short_pauses(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(faults, "LONGEST_BACKOFF_S", 1.5)
