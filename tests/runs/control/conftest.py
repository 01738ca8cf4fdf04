from pathlib import Path

import pytest

from fr_hpc.schedulers.local import Local


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """The scripts given to a local scheduler that starts nothing, and so knows of no job."""
    scripts = []

    def submit(self, job, script, after=()):
        scripts.append(Path(script))
        return str(len(scripts))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Local, "submit", submit)
    monkeypatch.setattr(Local, "check", lambda *_: None)
    return scripts
