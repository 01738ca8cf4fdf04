"""A fence's prose and records are read, and so is a document's front matter."""

import pytest

from fr_hpc.text.units import Structure, say

FACT = "The mill opened in 1902."


def read(text):
    return [(unit.kind, say([unit])) for unit in Structure(text).units()]


@pytest.mark.parametrize("label", ["", "text", "md", "Markdown", "{warning}", "{note}\n:class: a"])
@pytest.mark.parametrize("marks", ["```", "~~~~"])
def test_prose_in_a_fence_is_prose(label, marks):
    text = f"{marks}{label}\n{FACT} It shut.\n{marks}\n"
    units = Structure(text).units()
    assert [(unit.kind, text[slice(*unit.span)]) for unit in units] == [
        ("prose", FACT),
        ("prose", "It shut."),
    ]


@pytest.mark.parametrize(
    "fenced",
    [
        'json\n{"mill": {"opened_in": 1902}}',
        '\n{\n  "mill": {\n    "opened_in": 1902\n  }\n}',
        'json\n{\n  "mill": {\n    "opened_in": 1902,\n    ...\n}',
        "yaml\nmill:\n  opened_in: 1902",
    ],
)
def test_a_record_in_a_fence_gives_its_fields(fenced):
    text = f"See:\n\n```{fenced}\n```"
    assert read(text)[1:] == [("field", "See. mill: opened in: 1902.")]
    assert text[slice(*Structure(text).units()[1].span)].rstrip(",").endswith(": 1902")


@pytest.mark.parametrize(
    "fenced",
    [
        "python\nThe mill opened in 1902.",
        "{code-block} bash\nls",
        "\n# Install the tool first.\npip install mill",
        "\ngit add .",
        "\nSELECT name FROM mills",
        "text\n$ sbatch job.sh",
        "\nfor mill in mills:\n    print(mill)",
    ],
)
def test_code_is_still_code(fenced):
    assert {kind for kind, _ in read(f"```{fenced}\n```")} == {"code"}


@pytest.mark.parametrize("line", ["14 days", "Limit: 14", "the limit is 14 days"])
def test_a_short_answer_in_a_bare_fence_is_prose(line):
    assert read(f"```\n{line}\n```") == [("prose", f"{line}.")]


def test_a_heading_in_a_fence_heads_nothing_beyond_it():
    text = f"# Mills\n\n```md\n# Example\n\nIt is old.\n```\n\n{FACT}"
    assert read(text)[-2:] == [("prose", "Example: It is old."), ("prose", f"Mills: {FACT}")]


@pytest.mark.parametrize(
    ("top", "above"),
    [
        ("---\norphan: true\n---", ""),
        ('---\ntitle: "Mills"\ntags:\n  - old\n---\n# Harlow', "Mills. Harlow: "),
        ("---\ntitle: Mills\n---\n# Mills", "Mills: "),
    ],
)
def test_of_front_matter_only_the_title_is_a_heading(top, above):
    assert read(f"{top}\n\n{FACT}")[-1] == ("prose", above + FACT)


def test_prose_between_two_rules_is_no_front_matter():
    assert read(f"---\n{FACT}\n\n---") == [("prose", FACT)]
