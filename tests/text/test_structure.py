"""Each unit stands alone, and keeps its place in the text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fr_hpc.text.units import Structure, say


def said(text):
    """Each unit as a judge would read it on its own."""
    return [say([unit]) for unit in Structure(text).units()]


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("# Gym\n\n## Basic\n\nIt is 20.\n\n## Premium\n\nIt is 55.", "Gym. Premium: It is 55."),
        ("Premium\n=======\nIt is 55.", "Premium: It is 55."),
        ("**Premium**\n\nIt is 55.", "Premium: It is 55."),
        (
            "Basic plan\nIt is 20.\nPremium plan\nIt is 55.\nPay monthly.",
            "Premium plan: Pay monthly.",
        ),
        ("Staff may not:\n\n1. Smoke\n2. Bring dogs", "Staff may not: Bring dogs."),
        ("Not allowed:\nSmoking\nDogs", "Not allowed: Dogs."),
        ("Not allowed:\n• Smoking\n• Dogs", "Not allowed: Dogs."),
        ("Not allowed:\n- Dogs\n\nCats are welcome.", "Cats are welcome."),
        ("Dogs are welcome.\n- Cats", "Cats."),
        ("- Basic\n  - 20 euros\n- Premium\n  - 55 euros", "Premium: 55 euros."),
        ("1. **Basic**\n- 20 euros\n2. **Premium**\n- 55 euros", "Premium: 55 euros."),
        ("- **Premium**: It is dear. It has a pool.", "Premium: It has a pool."),
        ("<h2>Premium</h2><ul><li><p>A <b>pool</b></p></li></ul>", "Premium: A pool."),
        ("```\n-f  Force it.\n-t N\n    Set the level.\n```", "-t N: Set the level."),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_unit_goes_with_what_stands_above_it(text, last, line_end):
    assert said("\ufeff" + text.replace("\n", line_end))[-1] == last


@pytest.mark.parametrize(
    ("table", "last"),
    [
        ("| Plan | SSO | Log |\n|-|:-:|-|\n| Pro | ✅ | ✗ |", "Plan: Pro; SSO: yes; Log: no."),
        ("Plan | Fee\n--|--\n`a\\|b` | **20**", "Plan: a|b; Fee: 20."),
        ("| | | |\n|-|-|-|\n| | 2024 | 2023 |\n| Rent | 5 | 4 |", "Rent; 2024: 5; 2023: 4."),
        ("<table><tr><td>Name<td>Ada<tr><td>Born<td>1815</table>", "Born: 1815."),
        (
            "See:\n\n<table>\n<tr><th>Site</th><th>Year</th><th>Rent</th></tr>\n\n"
            "<tr><td rowspan=2>Oslo</td><td>2023</td><td>4</td></tr>\n"
            "<tr><td><p>2024</p></td><td>5</td></tr></table>",
            "See: Site: Oslo; Year: 2024; Rent: 5.",
        ),
        (
            "<table><tr><th></th><th colspan=2>Fee</th></tr><tr><th></th><th>Old</th><th>New</th>"
            "</tr><tr><th>Pro</th><td>5</td><td>6</td></tr></table>",
            "Pro; Fee Old: 5; Fee New: 6.",
        ),
    ],
)
def test_a_cell_goes_with_its_row_and_column(table, last):
    assert said(table)[-1] == last


@pytest.mark.parametrize("indent", [None, 2])
def test_a_field_goes_with_its_path_and_its_record(indent):
    review = 'A "fine" place.\nThe soup was hot. ' + "We will be back. " * 9
    records = [
        {"name": "Oak", "extras": {"OutdoorSeating": False, "WiFi": None}, "tags": ["a", "b"]},
        {"title": "Elm", "reviews": [{"full_text": review}]},
    ]
    text = json.dumps(records, indent=indent)
    assert said(text)[:6] == [
        "Oak: name: Oak.",
        "Oak. extras: Outdoor Seating: no; WiFi: unknown.",
        "Oak. tags: a, b.",
        "Elm: title: Elm.",
        'Elm. reviews. full text: A "fine" place.',
        "Elm. reviews. full text: The soup was hot.",
    ]
    assert text[slice(*Structure(text).units()[5].span)] == "The soup was hot."


@pytest.mark.parametrize(
    ("lines", "sentences"),
    [
        ("They found no sign that\nHalden Mill let oil into the\nriver.", 1),
        ("The survey that we made cleared\nHalden Mill of any fault in this\nmatter.", 1),
        ("Name: Ada\nBorn: 1815", 2),
        ("It rained.\nIt stopped.", 2),
    ],
)
def test_wrapped_lines_are_joined_and_others_are_not(lines, sentences):
    assert len(said(lines)) == sentences


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("It holds 10<sup>6</sup> cells.", "It holds 10^6 cells."),
        ("It holds 10⁶ cells in 2 m².", "It holds 10^6 cells in 2 m^2."),
        ("It holds 2**10 or 2*3*4 cells.", "It holds 2**10 or 2*3*4 cells."),
        ("Call `__init__` on *each* <name>.", "Call __init__ on each <name>."),
        ("It is ~~20~~ 25 &euro;.", "It is 25 €."),
        ("The trial of 2019⁹⁵ took 5 kJ mol⁻¹.", "The trial of 2019[95] took 5 kJ mol^-1."),
        ("It takes 2<sup>n</sup> steps on 5 meters².", "It takes 2^n steps on 5 meters^2."),
        ("- __Limit__: 4 days", "Limit: 4 days."),
        ("> It lasts for\n> 25 days.", "It lasts for 25 days."),
        ("> >50% left.", ">50% left."),
        ("> 1. It rains.", "It rains."),
        ("Match \\*a\\* here.", "Match *a* here."),
        ("They released sol-\nvent.", "They released solvent."),
    ],
)
def test_markup_goes_without_changing_the_words(written, words):
    assert said(written) == [words]


@pytest.mark.parametrize(
    "text",
    [
        *(f"{opening} is the limit." for opening in (">50%", "> 50%", ">= 3", "> $5", "<5 mg")),
        *(f"{opening} is the limit." for opening in ("-5 °C", "+3", "#1", "~30", "a_b_c")),
        "It is x**2 + y**2, or 2 ** 10.",
        "It holds if a<b and c>d.",
        "Call __init__ on \\\\server.",
        "It takes ~~5 to ~~10 days.",
    ],
)
def test_a_sign_is_no_markup(text):
    assert said(text) == [text]


def test_an_item_far_down_a_list_keeps_its_heading():
    units = Structure("## Banned\n\n- Dogs\n- Cats\n\n## Fine\n\nFish. Birds.").units()
    assert say(units) == "Banned: Dogs. Banned: Cats. Fine: Fish. Birds."


PIECES = [
    *' \n\r\t.:|-*#>`[]{}",1a\ud800',
    *("Owl ", "\n\n", "\n- ", "\n1. ", "\n|a|b|\n|-|-|\n", "```\n", "**", "<p>", "<table>"),
    *("</table>", "<tr><td>", '{"a": ', '["b", 2]', "\\", "\n    "),
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_units_of_any_text_are_in_order_and_within_it(text):
    units = Structure(text).units()
    edges = [edge for span in dict.fromkeys(unit.span for unit in units) for edge in span]
    assert edges == sorted(edges) and all(0 <= edge <= len(text) for edge in edges)


@given(st.lists(st.sampled_from([p for p in PIECES if "<" not in p]), max_size=30).map("".join))
def test_no_prose_is_lost(text):
    text = f"{text}\n\nVoles dig."
    assert any("Voles dig" in unit.text for unit in Structure(text).units())
