"""A right total is worked out in the way that the claim says, and a wrong one never is."""

import random

import pytest

from fr_hpc.text.sums import miscalculated, worked_out

LEAVE = "Staff get 20 days of vacation and 11 paid holidays. Notice is 30 days, from 2019."
CAP = "You can carry over a maximum of 240 annual leave hours. Award leave is at most 80 hours."
NODES = "It has 200 nodes with 40 CPUs and 120 nodes with 52 CPUs. Jobs may use 16 nodes."
PREPROC = "It has 6 nodes, each with 128 CPU cores and 1 TiB RAM. A job may use 4 nodes."
FEES = "The stipend is $50 a month. Parking costs $8 per day. The laptop budget is $1,200."
TRIAL = "The trial enrolled 400 patients, and 60 patients withdrew. It ran at 12 sites."
FAT = "Node type: fat; Count: 12; Cores per node: 64; GPUs per node: none."
TABLE = f"{FAT} Node type: gpu; Count: 18; Cores per node: 48; GPUs per node: 4 x A100."
ROW = "Node type: gpu; Count: 32; Cores per node: 64; Memory: 768 GB; GPUs per node: 8 x H100."
CAR = "If you drive your own car we pay $0.40 per kilometre. Your team: Up to $60 a head."
CARRY = "You may take up to 7 unused days into the next year."

# The claim with a gap, the right number, the passage, the question, and the working.
CASES = [
    (
        "It has {} CPUs in total.",
        14240,
        NODES,
        "",
        "200 nodes times 40 CPUs plus 120 nodes times 52 CPUs is 14240 CPUs in all.",
    ),
    (
        "You are {} hours over the cap.",
        15,
        "The cap is 240 hours.",
        "I have 255 hours.",
        "255 hours minus 240 hours is 15 hours.",
    ),
    (
        "That is {} paid days off in all.",
        31,
        LEAVE,
        "",
        "20 days plus 11 paid holidays is 31 paid days in all.",
    ),
    (
        "Only 240 hours carry over, so you forfeit {} hours.",
        35,
        CAP,
        "I have 275 hours.",
        "275 hours minus 240 hours is 35 hours.",
    ),
    (
        "You would lose {} hours.",
        35,
        CAP,
        "I have 275 hours.",
        "275 hours minus 240 annual leave hours is 35 hours.",
    ),
    (
        "You have {} days left.",
        13,
        LEAVE,
        "I took 7 days of vacation.",
        "20 days minus 7 days is 13 days.",
    ),
    (
        "With 200 nodes with 40 CPUs and 120 with 52, it has {} nodes in total.",
        320,
        NODES,
        "",
        "200 nodes plus 120 is 320 nodes in all.",
    ),
    (
        "It has {} nodes.",
        320,
        NODES,
        "How many nodes are there altogether?",
        "200 nodes plus 120 nodes is 320 nodes in all.",
    ),
    (
        "Its six nodes have 128 cores each, so {} in total.",
        768,
        PREPROC,
        "",
        "Six nodes times 128 cores each is 768 in all.",
    ),
    (
        "It has {} cores in total.",
        768,
        PREPROC,
        "",
        "6 nodes times 128 CPU cores each is 768 cores in all.",
    ),
    (
        "That is {} cores in all.",
        384,
        PREPROC,
        "I want 3 nodes.",
        "3 nodes times 128 CPU cores each is 384 cores in all.",
    ),
    ("The stipend comes to ${} a year.", 600, FEES, "", "$50 per month is $600 per year."),
    ("Over a year, $50 a month is ${}.", 600, FEES, "", "$50 per month is $600 per year."),
    (
        "You would pay ${}.",
        40,
        FEES,
        "What does parking cost for 5 days?",
        "$8 per day for 5 days is $40 in all.",
    ),
    (
        "Split among 4 people, the $1,200 is ${} each.",
        300,
        FEES,
        "We are 4 people.",
        "$1,200 divided by 4 people is $300 each.",
    ),
    ("{}% of the patients withdrew.", 15, TRIAL, "", "60 patients out of 400 patients is 15%."),
    (
        "The match is ${}.",
        3000,
        "We match 5% of pay.",
        "I earn $60,000.",
        "5% of $60,000 is $3000.",
    ),
    (
        "It has {} staff in total.",
        42,
        "It has 12 doctors and 30 nurses.",
        "",
        "12 doctors plus 30 nurses is 42 staff in all.",
    ),
    (
        "You get {} days in total.",
        28,
        "Leave:\n- 20 days off\n- 5 sick days\n- 3 study days",
        "",
        "20 days plus 5 sick days plus 3 study days is 28 days in all.",
    ),
    (
        "You earn 4 hours per pay period, or {} hours over a year's 26 pay periods.",
        104,
        "Staff earn 4 hours per pay period.",
        "",
        "4 hours per period for 26 pay periods is 104 hours in all.",
    ),
]


@pytest.mark.parametrize(("claim", "right", "passage", "given", "sentence"), CASES)
def test_a_right_number_is_worked_out(claim, right, passage, given, sentence):
    working = worked_out(claim.format(right), passage, given)[-1]
    assert (working.result.number, working.sentence) == (right, sentence)


@pytest.mark.parametrize(("claim", "right", "passage", "given", "sentence"), CASES)
def test_a_number_near_the_right_one_is_not(claim, right, passage, given, sentence):
    for wrong in {right + by for by in (-10, -2, -1, 1, 2, 10)} | {right * 10}:
        assert worked_out(claim.format(wrong), passage, given) == []


@pytest.mark.parametrize(
    ("claim", "passage"),
    [
        ("Staff get 31 days.", LEAVE),
        ("That is 9 days in all.", LEAVE),
        ("That is 50 days in all.", LEAVE),
        ("That is 31 hours in all.", LEAVE),
        ("That is 2039 in all.", LEAVE),
        ("With 21 days and 10 holidays, that is 33 days in all.", LEAVE),
        ("Its 4 nodes have 128 cores each, so 768 cores in total.", PREPROC),
        ("You get 25 days in total.", "You get 20 days off, 5 sick days and 3 study days."),
        ("The stipend is $600 a month.", FEES),
    ],
)
def test_other_arithmetic_than_the_claims_own_is_not_tried(claim, passage):
    assert worked_out(claim, passage) == []


def test_a_result_is_an_operand_of_the_next_step():
    claim = "20 days and 11 holidays are 31 days in all, so you have 24 days left."
    workings = worked_out(claim, LEAVE, "I took 7 days.")
    assert [claim[slice(*working.result.span)] for working in workings] == ["31 days", "24 days"]
    assert [operand.number for operand in workings[1].operands] == [31, 7]
    assert worked_out(claim.replace("24", "38"), LEAVE, "I took 7 days.") == []


# The claim with a gap, the right number, a wrong one, the passage and the question.
SHOWN = [
    ("It has 18 GPU nodes with four A100s each, so {} GPUs altogether.", 72, 64, TABLE, ""),
    ("With 32 GPU nodes and 8 H100s in each, it has {} GPUs in total.", 256, 64, ROW, ""),
    ("It is $0.40 per kilometre, so you claim ${} for your 150 km.", 60, 70, CAR, "150 km"),
    ("At $0.40 per kilometre, that comes to ${}.", 40, 60, CAR, "You drove 100 km."),
    ("You can carry over seven days, so you'd lose {}.", "five", "four", CARRY, "I have 12 days."),
    ("Plus is $30 a month, Basic $20, so you save ${} a year.", 120, 100, "$30 or $20", ""),
    ("Three nights at $180 a night come to ${}.", 540, 500, "$180 a night", "I stay 3 nights."),
    ("At 70 credits per GPU-hour, that makes {} credits.", 700, 70.5, "70", "I use 10 GPU-hours."),
]


@pytest.mark.parametrize(("claim", "right", "wrong", "passage", "given"), SHOWN)
def test_shown_arithmetic_is_judged_whatever_the_passage_holds(claim, right, wrong, passage, given):
    right, wrong = claim.format(right), claim.format(wrong)
    assert worked_out(right, passage, given)
    assert not miscalculated(right, passage, given)
    assert not worked_out(wrong, passage, given)
    assert miscalculated(wrong, passage, given)


@pytest.mark.parametrize(("claim", "right", "passage", "given", "sentence"), CASES)
def test_a_right_number_is_not_miscalculated(claim, right, passage, given, sentence):
    assert not miscalculated(claim.format(right), passage, given)


@pytest.mark.parametrize(
    ("claim", "passage"),
    [
        ("It has 64 GPUs.", TABLE),
        ("It has 18 nodes with 4 GPUs each, so 64 GPUs in all.", "Of the nodes, 64 GPUs work."),
        ("You work 3 days a week out of 5, so you get 15 of the 25 days.", "Staff get 25 days."),
    ],
)
def test_a_stated_or_otherwise_reached_result_is_not_miscalculated(claim, passage):
    assert not miscalculated(claim, passage)


@pytest.mark.parametrize(
    ("claim", "right", "wrong", "passage"),
    [
        ("That makes {} cores in all.", "2,048", 512, ROW),
        ("That makes {} GPUs in all.", 256, 512, ROW),
        ("It has {} cores in total.", "1,632", 112, TABLE),
        ("That is {} days in all.", 37, 11, "Vacation days: 24; Public holidays: 13."),
    ],
)
def test_a_tables_columns_name_its_numbers(claim, right, wrong, passage):
    assert worked_out(claim.format(right), passage)
    assert not worked_out(claim.format(wrong), passage)


def test_no_text_raises():
    chance = random.Random(0)
    words = "0 2 12 26 $5 5% -3 half days nodes periods per a year each total left of and . \n"
    words += " so = : ; Count: H100s"
    pieces = words.split(" ")
    for _ in range(250):
        texts = [" ".join(chance.choices(pieces, k=12)) for _ in range(3)]
        assert all(working.sentence.endswith(".") for working in worked_out(*texts))
        miscalculated(*texts)
