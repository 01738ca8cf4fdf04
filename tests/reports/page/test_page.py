import json
import os
import shutil
import subprocess

import pytest
from selectolax.lexbor import LexborHTMLParser

from fr_hpc.errors import UsageError
from fr_hpc.reports.finished import open_finished
from fr_hpc.reports.page.writing import write_page
from tests.reports.rows import (
    CONTRADICTED,
    FAULTY,
    SUPPORTED,
    UNRELATED,
    abstention,
    error_row,
    found_in,
    result_row,
)
from tests.support import call, write_jsonl

MARKUP = '</script><img src=x onerror="document.title=1"> {{ 7*7 }} &amp;'
ROWS = [
    result_row("good", [SUPPORTED], ["The café is open."], model="m1"),
    result_row("bad", [SUPPORTED, CONTRADICTED], ["🙂 It is red.", "It is low."], model="m2"),
    result_row(MARKUP, [UNRELATED], [MARKUP], quote=MARKUP, source=MARKUP, **{MARKUP: MARKUP}),
    error_row("lost", MARKUP, model="m2"),
]
WORST_FIRST = ["wrong", "unfounded", "made up", "declined", "missed", "fine"]


@pytest.fixture
def page_of(tmp_path):
    def page_of(*paths, **options):
        write_page(open_finished(paths, print), tmp_path / "report.html", **options)
        return LexborHTMLParser((tmp_path / "report.html").read_text("utf-8"))

    return page_of


def texts(node, selector):
    return [" ".join(found.text().split()) for found in node.css(selector)]


def test_the_worst_answer_is_first_with_its_claims_coloured_in_place(finish, page_of):
    page = page_of(finish(ROWS).path)
    assert texts(page, "article h3 code") == ["bad", MARKUP, "good"]
    worst = page.css_first("article")
    assert texts(worst, "mark.grounded") == ["🙂 It is red."]
    assert texts(worst, "mark.contradicted") == ["It is low."]
    assert texts(worst, "li.contradicted blockquote") == ["A quotation. doc · contradicts 0.90"]
    assert texts(page, ".tiles b") == ["3", "0.30", "2", "1", "1", "1"]
    assert texts(page, ".group:not([hidden]) td")[:4] == ["m2", "1", "1", "0.00"]
    assert texts(page, ".histogram span") == ["2", "1"]
    assert not page.css("img, link, [src], [href]:not([href^='#']), .selection")


def test_the_page_opens_with_what_to_mend(finish, page_of):
    unnamed = found_in("contexts", result_row("z", [CONTRADICTED], source="context-1", contexts=[]))
    page = page_of(finish([*FAULTY, unnamed]).path)
    assert page.css_first("section").attributes["class"] == "mend"
    assert texts(page, ".faults button b") == ["2", "1", "1", "1", "1"]
    assert texts(page, ".documents button") == ["1benefits.md", "1leave.md"]
    assert texts(page, ".example") == ["Is there a budget? The budget is $500. remote.md · line 3"]
    assert texts(page, ".tiles b")[:2] == ["7", "0.30"]  # the abstention's 1.0 is in no mean
    assert texts(page, ".histogram span") == ["4", "2"]
    assert not page.css(".group")
    assert page_of(finish(FAULTY).path, group_by=["question"]).css(".group")


def test_a_flag_has_its_words_its_reason_and_its_place(finish, page_of):
    page = page_of(finish(FAULTY).path)
    assert texts(page, "article h3 code") == WORST_FIRST
    wrong, unfounded, _, declined, *_ = page.css("article")
    assert texts(wrong, ".text") == ["🙂 It pays 100% of it."]
    assert texts(wrong, ".fault") == ["100%"]
    assert texts(wrong, ".reason") == ["The passage says 75%, not 100%."]
    assert texts(wrong, "blockquote > p") == ["It pays 75% of the premium."]
    assert texts(wrong, "cite") == ["benefits.md · Benefits > Health, line 42 · contradicts 0.90"]
    assert texts(unfounded, ".fault") == ["It is so."]
    assert texts(declined, "blockquote > p") == ["The budget is $500."]


def test_markup_in_what_explains_a_flag_stays_text(finish, page_of):
    row = result_row("a", [CONTRADICTED], [MARKUP], source=MARKUP)
    found_in("all", row, reason=MARKUP, source_place=MARKUP, unsupported_spans=[[3, 14], [9, 999]])
    page = page_of(finish([row, abstention("b", MARKUP, MARKUP)]).path)
    assert not page.css("img")
    for selector in (".text", ".reason", ".example blockquote p", ".documents button span"):
        assert texts(page, selector)[0] == MARKUP


def test_every_filter_of_a_big_run_has_answers_to_show(finish, page_of):
    rows = [result_row(n, [CONTRADICTED], source="a.md") for n in range(300)]
    page = page_of(finish(rows + FAULTY).path, answers=40)
    shown = texts(page, "article h3 code")
    assert len(shown) == 40
    assert set(WORST_FIRST[:-1]) <= set(shown)


def test_claims_that_overlap_or_have_no_place_leave_the_text_whole(finish, page_of):
    row = result_row("a", [SUPPORTED, CONTRADICTED, UNRELATED], ["One.", "Two.", "Three."])
    row["claims"][0]["span"], row["claims"][2]["span"] = (0, 9), None
    page = page_of(finish([row]).path)
    assert texts(page, ".text") == ["One. Two. Three."]
    assert texts(page, "mark.contradicted") == ["Two."]
    assert len(page.css("article li")) == 3


def test_a_big_run_shows_a_stated_selection_and_whole_figures(finish, page_of):
    rows = [
        result_row(
            n, [CONTRADICTED if n % 50 == 49 else SUPPORTED], user=f"u{n}", meta={"arm": n % 2}
        )
        for n in range(500)
    ]
    run = finish(rows).path
    page = page_of(run, answers=12)
    assert texts(page, "article h3 code")[:9] == [str(n) for n in range(49, 450, 50)]
    assert "500 answers: 9 that are the worst" in texts(page, ".selection")[0]
    assert "and 3 drawn at random" in texts(page, ".selection")[0]
    assert texts(page, ".tiles .contradicted b") == ["10"]
    assert texts(page, "h2 option") == ["meta.arm"]
    assert len(page_of(run, group_by=["user"]).css(".group:not([hidden]) tr")) == 501
    with pytest.raises(UsageError, match="Did you mean 'user'"):
        page_of(run, group_by=["usr"])


def test_a_sweep_shows_its_variants_side_by_side(finish, planned, page_of):
    finish([result_row("a", [SUPPORTED], gold_labels=["supports"])])
    finish([result_row("a", [UNRELATED], gold_labels=["an unknown word"])], 1)
    page = page_of(planned)
    header, first, second = (texts(row, "th, td") for row in page.css("#side-by-side tr"))
    assert header[1] == "min_grounding_score"
    assert (first[1:5], second[1:5]) == (["0.7", "1", "0", "0.90"], ["0.75", "1", "0", "0.00"])
    assert first[header.index("Macro-F1")].startswith("1.000")
    assert "unknown claim label" in texts(page, ".run")[1]


def test_a_users_task_gets_summary_errors_and_timeline(tmp_path, page_of):
    (tmp_path / "mine.py").write_text("def f(r, servers):\n    return {'claims': 1 / r['n']}")
    write_jsonl(tmp_path / "in.jsonl", [{"n": n} for n in range(3)])
    job = ["--input", "in.jsonl", "--set", "task=mine:f", "--scheduler", "local"]
    call("submit", *job, "--run", "run", "--wait", cwd=tmp_path, expect=1)
    written = call("report", "run", cwd=tmp_path).stdout.strip()
    page = LexborHTMLParser((tmp_path / written).read_text("utf-8"))
    assert texts(page, ".tiles div")[:2] == ["2records done", "1error"]
    assert "ZeroDivisionError" in texts(page, "#run1-errors")[0]
    assert page.css("rect.working") and not page.css("polyline, article")
    assert "no verdicts" in call("eval", tmp_path / "run", expect=2).stderr

    timings = json.loads((tmp_path / "run/timings.json").read_text()) | {"wall_s": 10}
    timings["workers"][0] |= {"start_s": 2, "gpu_use": [[1, 0], [3, 0.75]]}
    (tmp_path / "run/timings.json").write_text(json.dumps(timings))
    line = page_of(tmp_path / "run").css_first("polyline")
    assert line.attributes["points"] == "30.0,100 50.0,25"


# The report runs unchanged in a frame while this page uses its controls.
DRIVER = """<meta charset="utf-8"><iframe src="report.html" width="1200"></iframe><pre></pre>
<script>
onload = () => {
  const page = frames[0].document, seen = [];
  const look = () => {
    const ids = [...page.querySelectorAll("article h3 code")];
    seen.push(ids.filter((id) => id.checkVisibility()).map((id) => id.textContent));
  };
  const use = (selector, value) => {
    const control = page.querySelector(selector);
    control.value = value;
    control.dispatchEvent(new Event("input", {bubbles: true}));
    look();
  };
  use("[type=search]", "CAFE m1");
  use("[type=search]", "quotation");
  use(".filters select", "contradicted");
  use("[type=search]", "nowhere");
  use(".filters select", "");
  use("[type=search]", "");
  use("[type=number]", "0.5");
  use(".picker select", page.querySelector(".picker option:last-child").value);
  for (const kind of ["retriever_missed", "abstained", "document1", "document1"]) {
    page.querySelector(`.run:not([hidden]) [data-filter=${kind}]`).click();
    look();
  }
  const found = [seen, page.title, page.images.length];
  document.querySelector("pre").textContent = JSON.stringify(found);
};
</script>"""


def test_filter_and_search_in_a_browser(finish, planned, page_of, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("chromium is not on PATH")
    finish(ROWS)
    finish(FAULTY, 1)
    page_of(planned)
    (tmp_path / "driver.html").write_text(DRIVER)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [(tmp_path / "driver.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True).stdout
    seen, title, images = json.loads(LexborHTMLParser(shown).css_first("pre").text())
    everything = ["bad", MARKUP, "good"]
    assert seen == [
        ["good"],
        ["bad", "good"],
        ["bad"],
        [],
        [],
        everything,
        everything[:2],
        WORST_FIRST,
        ["missed"],
        ["declined"],
        ["wrong"],
        WORST_FIRST,
    ]
    assert (title, images) == ("2 runs · frhpc report", 0)


def test_disputes_citations_unchecked_parts_and_all_that_was_read_are_shown(
    finish, page_of, tmp_path
):
    row = result_row("a", [SUPPORTED], ["Leave is 25 days [old]."], quote="25 days", source="new")
    (claim,) = row["claims"]
    (support,) = claim["evidence"]
    support |= {"passage": "Leave: 25 days", "excerpt_spans": [[2, 7], [30, 37]], "judge": "nli"}
    against = {"excerpt": "20 days", "source_id": "old", "supports": 0.1, "contradicts": 0.8}
    claim["evidence"] = [support, support | against]
    claim |= {"disputed": True, "miscited": True, "cited": ["old"]}
    row["unchecked"] = [{"span": [0, 5], "text": "<Hi!>", "reason": "small talk"}]
    run = finish([row])
    page = page_of(run.path)
    (card,) = texts(page, "article")
    for words in ("Grounded, disputed, miscited", "supports it: old.", "small talk: <Hi!>"):
        assert words in card
    first, second = texts(page, "blockquote")
    assert "Leave: 25 days" in first
    assert second.startswith("20 days old · contradicts 0.80")
    assert "1claims miscited" in texts(page, ".tiles div")

    call("report", run.path, "--out", tmp_path / "claims.csv")
    exported = (tmp_path / "claims.csv").read_text("utf-8-sig").strip()
    assert 'True,"[""old""]","nli","[[2, 7], [30, 37]]","[[0, 5, ""small talk""]]"' in exported
    call("report", run.path, "--out", tmp_path / "junit.xml")
    assert "unchecked (small talk): &lt;Hi!&gt;" in (tmp_path / "junit.xml").read_text()
