import re

from tests.support import ROOT


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/stores.md").read_text(), re.S)
    names = {}
    exec(example, names)
    assert "tower" in names["store"]
