"""Schedulers from other packages."""

import os

import pytest

from tests.support import frhpc

MODULE = """
import os
from fr_hpc.schedulers.local import Local

class Mine(Local):
    template = "mine.job"

    @classmethod
    def detect(cls):
        return 5 * int(os.environ["MINE_IS_HERE"])

class Variant(Mine):
    pass
"""
POINTS = "[frhpc.schedulers]\nmine = mine:Mine\nalike = mine:Variant\nbroken = nowhere:Nothing\n"


@pytest.fixture
def outside(tmp_path, monkeypatch):
    package = tmp_path / "package"
    (package / "mine-1.dist-info").mkdir(parents=True)
    (package / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (package / "mine-1.dist-info" / "entry_points.txt").write_text(POINTS)
    (package / "mine.py").write_text(MODULE)
    (package / "mine.job").write_text('# {{ site.options.colour }}\n{% include "body.sh" %}')
    monkeypatch.setenv("PYTHONPATH", str(package), prepend=os.pathsep)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def test_one_module_and_its_template_are_detected_and_used(outside, monkeypatch, tmp_path):
    monkeypatch.setenv("MINE_IS_HERE", "1")
    frhpc("init")
    with (tmp_path / "work" / "site.toml").open("a") as site:
        site.write('[options]\ncolour = "teal"\n')
    shown = frhpc("submit", "--dry-run")
    assert "Scheduler: mine (detected" in shown.stderr
    assert "round1-worker.job\n# teal\n" in shown.stdout


def test_a_broken_one_spoils_only_the_jobs_that_name_it(outside):
    frhpc("init")  # here Mine.detect raises, too
    refused = frhpc("submit", "--set", "scheduler=broken", expect=2).stderr
    assert "'broken' (nowhere:Nothing) can't be loaded" in refused
    unknown = frhpc("submit", "--set", "scheduler=pbs", expect=2).stderr
    assert "alike, broken, local, lsf, mine, slurm, submitit" in unknown
