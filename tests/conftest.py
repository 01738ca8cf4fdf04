import os
import sys

import pytest
from hypothesis import settings

from tests.standins.nvml import Nvml

pytest_plugins = ["tests.support.clusters"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_config_folder(tmp_path_factory, monkeypatch):
    """No test reads or writes the developer's site profiles."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))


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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("FRHPC_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skips are failures here: {report.longrepr}"
    return report
