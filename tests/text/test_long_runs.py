"""A pattern that is not linear would take minutes over these."""

import random

import pytest

from fr_hpc.text.units import Structure
from fr_hpc.validation.claims.markers import cited_names, listed_source, without_markers
from fr_hpc.validation.claims.thinking import without_thinking

RUNS = [*' \t\n\r.,:;=|-*_#>`~[](){<\\"&aA1²é東', "[1]", "[.]", "<s>", "<a ", "~~a", "1, ", "Ab "]
OPENINGS = [
    "",
    "A",
    "a [",
    "a (",
    "<b ",
    "<sup>",
    "~~",
    "- ",
    "```\n",
    "---\na: ",
    "<p>",
    '{"a": "',
]


@pytest.mark.parametrize("run", [*RUNS, "```md\n"])
def test_a_long_run_hides_nothing_after_it(run):
    opening = random.Random(run).choice(OPENINGS)
    line = f"{opening}{run * (20_000 // len(run))}x"
    text = f"{line}\n\nVoles dig [2]."
    assert "Voles dig" in Structure(without_thinking(text)).units()[-1].text
    sentence = f"{line} and voles dig [2]."
    assert without_markers(sentence, sentence, bool).endswith("voles dig.")
    assert "2" in cited_names(sentence)
    assert listed_source(f"[2] a{line}")[0] == "2"
