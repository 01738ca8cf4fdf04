"""docs/library.md is true: its examples print what it shows, and its tables leave nothing out."""

import dataclasses
import inspect
import json
import re
import tomllib

import msgspec
import pytest

from fr_hpc import ClaimResult, FactChecker, FactCheckResult
from fr_hpc.models.providers import ProviderSpec
from fr_hpc.settings import parse
from fr_hpc.validation import Evidence
from fr_hpc.validation.settings import CheckSettings
from tests.standins.hosted_api import HostedAPI
from tests.support import ROOT

PAGE = (ROOT / "docs" / "library.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE)


def table(heading):
    """The second cell of each row, by each name in its first."""
    rows = re.search(rf"^\| {heading} \|.*?\n\n", PAGE, re.DOTALL | re.MULTILINE)[0]
    cells = [row.split("|") for row in rows.strip().splitlines()[2:]]
    return {name: row[2].strip() for row in cells for name in re.findall(r"`(\w+)`", row[1])}


def test_the_examples_print_what_the_page_shows(tmp_path, monkeypatch, capsys):
    pytest.importorskip("anthropic")
    pytest.importorskip("openai")
    monkeypatch.chdir(tmp_path)
    names = {}
    with HostedAPI() as api:
        for maker in ("ANTHROPIC", "OPENAI"):
            monkeypatch.setenv(f"{maker}_BASE_URL", api.url)
            monkeypatch.setenv(f"{maker}_API_KEY", "k")
        for code, shown in zip(blocks("python"), blocks("text"), strict=True):
            exec(code, names)
            assert capsys.readouterr().out == shown


def test_the_job_file_names_a_valid_provider():
    hosted = tomllib.loads(blocks("toml")[0])["factcheck"]["providers"]["hosted"]
    assert parse(ProviderSpec, hosted, "the page").key_env == "TEAM_KEY"


def test_every_setting_is_listed_with_its_default():
    parameters = inspect.signature(FactChecker).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    defaults |= msgspec.structs.asdict(CheckSettings())
    written = {k: json.dumps(v) if isinstance(v, str) else repr(v) for k, v in defaults.items()}
    assert table("Setting") == {name: f"`{value}`" for name, value in written.items()}


@pytest.mark.parametrize("kind", [FactCheckResult, ClaimResult, Evidence])
def test_every_field_is_listed(kind):
    assert set(table(f"`{kind.__name__}`")) == {field.name for field in dataclasses.fields(kind)}
