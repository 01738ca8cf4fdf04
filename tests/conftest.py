import os

import pytest
from hypothesis import settings

pytest_plugins = ["tests.clusters"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_config_folder(tmp_path_factory, monkeypatch):
    """No test reads or writes the developer's site profiles."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("FRHPC_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skips are failures here: {report.longrepr}"
    return report
