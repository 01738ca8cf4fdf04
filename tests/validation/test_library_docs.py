"""The library's examples print what the manual shows, and no field of a result is left out."""

import dataclasses
import re
import tomllib

import pytest

from fr_hpc import ClaimResult, FactCheckResult
from fr_hpc.models.providers import ProviderSpec
from fr_hpc.settings import parse
from fr_hpc.validation import Evidence
from tests.standins.hosted_api import HostedAPI
from tests.support import ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def test_the_examples_print_what_the_page_shows(tmp_path, monkeypatch, capsys):
    pytest.importorskip("anthropic")
    pytest.importorskip("openai")
    monkeypatch.chdir(tmp_path)
    names = {}
    with HostedAPI() as api:
        for maker in ("ANTHROPIC", "OPENAI"):
            monkeypatch.setenv(f"{maker}_BASE_URL", api.url)
            monkeypatch.setenv(f"{maker}_API_KEY", "k")
        examples, outputs = blocks("library.md", "python"), blocks("library.md", "text")
        for code, shown in zip(examples, outputs, strict=True):
            exec(code, names)
            assert capsys.readouterr().out == shown


def test_the_job_file_names_a_valid_provider():
    hosted = tomllib.loads(blocks("judges.md", "toml")[0])["factcheck"]["providers"]["hosted"]
    assert parse(ProviderSpec, hosted, "the page").key_env == "TEAM_KEY"


@pytest.mark.parametrize("kind", [FactCheckResult, ClaimResult, Evidence])
def test_every_field_is_listed(kind):
    page = (ROOT / "docs/results.md").read_text()
    table = re.search(rf"^\| `{kind.__name__}` \|.*?\n\n", page, re.DOTALL | re.MULTILINE)[0]
    first_cells = "".join(row.split("|")[1] for row in table.strip().splitlines()[2:])
    assert set(re.findall(r"`(\w+)`", first_cells)) == {f.name for f in dataclasses.fields(kind)}
