"""The manual's two walk-throughs. Stand-in servers write and judge; the index is real."""

import json
import re
import shlex
import shutil
from xml.etree import ElementTree

import docx
import openpyxl
import pptx

from tests.servers.launching import table
from tests.support import ROOT, frhpc, read_jsonl

MODELS = (ROOT / "docs/generate.md").read_text()
GATE = (ROOT / "docs/start-ci.md").read_text()
JUDGE = {f"servers.judge.{key}": value for key, value in table(api="chat").items()}
CHEAP = JUDGE | {"factcheck.judge": "judge", "factcheck.search_type": "keyword"}


def block(section, language):
    return re.search(f"```{language}\n(.*?)```", section, re.DOTALL)[1]


def follow(section, folder, settings, last_status):
    submit, last = (shlex.split(line)[1:] for line in block(section, "sh").splitlines())
    flags = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    frhpc(*submit, *flags, cwd=folder)
    frhpc(*last, cwd=folder, expect=last_status)


def test_from_prompts_to_a_table_that_compares_two_models(tmp_path):
    for name in ("prompts.jsonl", "docs.jsonl"):
        shutil.copy(ROOT / "jobs/example" / name, tmp_path)
    (tmp_path / "models.toml").write_text(block(MODELS, "toml"))
    writer = {f"servers.writer.{key}": value for key, value in table().items()}
    here = {"scheduler": "local", "generate.search_type": "keyword"}
    follow(MODELS, tmp_path, CHEAP | writer | here, 0)

    small, large = map(read_jsonl, sorted(tmp_path.glob("runs/models/[12]-*/results.jsonl")))
    assert len(small) == len(large) == 12
    written = small[0]["input"]
    assert "built in 1874" in written["text"]  # the stand-in echoes its prompt, passages and all
    assert written["contexts"][0]["id"] == "lighthouse"
    assert written["seed"] == large[0]["input"]["seed"]
    assert re.search(r"tabular.*135M.*360M", (tmp_path / "table.tex").read_text(), re.DOTALL)
    [difference] = json.loads((tmp_path / "method.json").read_text())["differences"]
    assert difference["shared_questions"] == 4


def test_from_a_chat_log_and_office_files_to_a_failing_ci_job(tmp_path):
    (handbook := tmp_path / "handbook").mkdir()
    word, book, deck = docx.Document(), openpyxl.Workbook(), pptx.Presentation()
    word.add_paragraph("Staff get 25 days of leave.")
    word.save(handbook / "leave.docx")
    for row in (["Item", "Price"], ["Locker", "£4"]):
        book.active.append(row)
    book.save(handbook / "fees.xlsx")
    deck.slides.add_slide(deck.slide_layouts[1]).placeholders[1].text = "The office opens at 8 am."
    deck.save(handbook / "welcome.pptx")
    (tmp_path / "chats.jsonl").write_text(block(GATE, "json"))
    follow(GATE, tmp_path, CHEAP, 3)

    sound, wrong, last = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    assert sound.find("failure") is last.find("failure") is None
    assert wrong.get("name") == "c2#1"
    assert re.search(r"30 days.*25 days", wrong.find("failure").text, re.DOTALL)
    assert "leave.docx" in wrong.find("failure").text
