import json

import pytest
from click.testing import CliRunner

from fr_hpc import LocalVectorDB
from fr_hpc.cli import main

OFFICE = "The office opens at 8 am on weekdays."
LEAVE = "Staff get 25 days of paid leave a year."
TEXT = f"{OFFICE} Staff get 40 days of paid leave a year. Penguins nest on [red]ice[/red]."


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("stores") / "kb"
    LocalVectorDB(path).upsert([OFFICE, LEAVE], ids=["office", "leave"])
    return path


def verify(*args, expect=0, **options):
    """In this process, so that the models load once."""
    done = CliRunner().invoke(main, ["verify", *map(str, args)], catch_exceptions=False, **options)
    assert done.exit_code == expect, done.output
    return done


def test_each_claim_is_shown_with_its_verdict_and_quotation_then_the_annotated_text(store):
    lines = verify(TEXT, "--store", store, env={"FORCE_COLOR": None}).stdout.splitlines()
    assert lines[0].startswith("grounded ") and lines[0].endswith(f": {OFFICE}")
    assert [line for line in lines[1:] if line] == [
        f'  "{OFFICE}" office (kb): line 1',
        "contradicted: Staff get 40 days of paid leave a year.",
        "  at fault: 40 days",
        "  The passage says 25 days, not 40 days.",
        f'  "{LEAVE}" leave (kb): line 1',
        "ungrounded: Penguins nest on [red]ice[/red].",
        "  Nothing was found on this.",
        "Score 0.00: 1 of 3 claims grounded, 1 contradicted.",
        TEXT.replace(OFFICE, f"{OFFICE}[1]"),
        "---",
        f'[1] office (kb): "{OFFICE}"',
    ]


def test_a_terminal_gets_our_colours_and_none_of_the_texts_escape_codes(store):
    terminal = {"FORCE_COLOR": "1", "NO_COLOR": None, "TERM": "xterm"}
    shown = verify(f"{TEXT} Bears \x1b[2J sleep.", "--store", store, env=terminal).stdout
    assert all(f"\x1b[{colour}m" in shown for colour in (31, 32, 33))
    assert "\x1b[2J" not in shown


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_standard_input_sources_and_settings_give_json(store, encoding):
    flags = ["--source", "leave", "--source", "nope", "--set", "stay_within_sources=true", "--json"]
    done = verify("-", "--store", store, *flags, input=f"{LEAVE} {OFFICE}".encode(encoding))
    result = json.loads(done.stdout)
    assert [(c["claim"], c["grounded"]) for c in result["claims"]] == [
        (LEAVE, True),
        (OFFICE, False),
    ]
    assert result["unknown_sources"] == ["nope"]


@pytest.mark.parametrize(
    ("args", "stdin", "advice"),
    [
        (["-"], b" \n", "empty"),
        (["-"], b"caf\xe9", "--encoding cp1252"),
        ([__file__], b"", "frhpc verify - <"),
        ([OFFICE, "--set", "topk=3"], b"", "Did you mean 'top_k'"),
        ([OFFICE, "--set", "top_k"], b"", "KEY=VALUE"),
    ],
)
def test_a_bad_call_exits_with_2_and_says_why(store, args, stdin, advice):
    assert advice in verify(*args, "--store", store, input=stdin, expect=2).stderr


def test_a_missing_store_is_not_created(tmp_path):
    done = verify(OFFICE, "--store", tmp_path / "typo", "--json", expect=2)
    assert "typo" in json.loads(done.stdout)["error"]
    assert not (tmp_path / "typo").exists()


def test_fail_under_gives_3_where_too_few_claims_are_grounded(store):
    assert "Passed" in verify(TEXT, "--store", store, "--fail-under", "0.3").stderr
    failed = verify(TEXT, "--store", store, "--fail-under", "0.5", "--json", expect=3)
    assert len(json.loads(failed.stdout)["claims"]) == 3


def test_fail_under_gives_3_where_the_text_states_nothing(store):
    said = verify("Hello!", "--store", store, "--fail-under", "0", expect=3).stderr
    assert "Failed: no claim was checked. Answers that stated nothing: 1." in said


def test_a_judge_can_be_named(store):
    shown = verify(OFFICE, "--store", store, "--set", "judge=nli-fast", "--json").stdout
    assert json.loads(shown)["claims"][0]["evidence"][0]["judge"] == "nli-fast"
