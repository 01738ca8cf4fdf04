"""A number matches only its own value, or a rounding or bound that the claim owns up to."""

import random
import time

import pytest

from fr_hpc.text.quantities import missing, quantities


def lacking(claim, passage):
    return [claim[slice(*quantity.span)] for quantity in missing(claim, passage)]


@pytest.mark.parametrize(
    ("text", "number", "kind"),
    [
        ("two hundred and fifty", 250, ""),
        ("twenty-six days", 26, "time"),
        ("one million two hundred thousand and six", 1_200_006, ""),
        ("a dozen eggs", 12, ""),
        ("two dozen", 24, ""),
        ("half an hour", 0.5, "time"),
        ("half a million", 500_000, ""),
        ("one and a half", 1.5, ""),
        ("an hour and a half", 1.5, "time"),
        ("1½ miles", 1.5, "length"),
        ("2 3/4 inches", 2.75, "length"),
        ("three-quarters", 75, "share"),
        ("100 000", 100_000, ""),
        ("100\u202f250", 100_250, ""),
        ("1 , 500", 1500, ""),
        ("₹12,50,000", 1_250_000, "inr"),
        ("$5k", 5000, "usd"),
        ("£1.5bn", 1.5e9, "gbp"),
        ("-5 °C", -5, "celsius"),
        ("10⁶", 1e6, ""),
        ("2.5 × 10^3", 2500, ""),
        ("2019⁹⁵", 2019, ""),
        ("2-00:00:00", 48, "time"),
        ("240 annual leave hours", 240, "time"),
    ],
)
def test_a_number_is_read_whole(text, number, kind):
    first = next(iter(quantities(text)))
    assert (first.number, first.kind, first.span) == (number, kind, (0, len(text)))


@pytest.mark.parametrize(
    ("claim", "passage"),
    [
        ("a six-week break", "a 6-week break"),
        ("3 days", "a three-day break"),
        ("100,000 files", "100 000 files"),
        ("128 cores", "It has 2 128-core sockets."),
        ("5 million users", "5M users"),
        ("a million cells", "10<sup>6</sup> cells"),
        ("96 hours", "4 days"),
        ("a fortnight", "14 days"),
        ("30 minutes", "half an hour"),
        ("15 minutes", "a quarter of an hour"),
        ("25%", "a quarter of them"),
        ("52 weeks", "a year"),
        ("one year", "365 days"),
        ("12 months", "It is renewed annually."),
        ("1 TiB", "1024 GiB"),
        ("741 GB", "741 GiB"),
        ("16 GB", "--mem=16G"),
        ("2 days", "--time=48:00:00"),
        ("72 hours", "3-5 days"),
        ("$5 million", "$5 to 10 million"),
        ("It fell by 3%.", "Change: -3%"),
        ("about 200 rooms", "212 rooms"),
        ("about a month, or about 4 weeks", "30 days"),
        ("in about 1930", "in 1932"),
        ("the 19th century", "in 1850"),
        ("1.5 million", "1,520,000"),
        ("more than 200", "212"),
        ("under 3 years", "Fewer than 3 years"),
        ("at least 30%", "30 percent or more"),
        ("at least 15 years", "15+ years"),
        ("up to 9 nodes", "maximum 9 nodes"),
        ("9 nodes", "no more than 9 nodes"),
        ("You can carry over 240 hours.", "a maximum of 240 hours"),
        ("It can't run for more than 7 days.", "Walltime: 7 days"),
        ("Jobs longer than 7 days are killed.", "Maximum walltime: 7 days"),
        ("One of them left the two clubs.", "Nobody left."),
        ("It is a good one.", "It costs $5."),
        ("Wait a day or two.", "Wait a day. It costs $5."),
        ("8 H100s", "8 GPUs"),
        ("8 H100 GPUs", "8 cards"),
        ("She made two films.", "She made Oak and Elm in 2005."),
        ("It has 4 out of 5 stars.", "Stars: 4.0"),
        ("It is open from 5:30 to 9 p.m.", "17:30-21:0"),
    ],
)
def test_another_wording_of_a_number_agrees(claim, passage):
    assert lacking(claim, passage) == []


@pytest.mark.parametrize(
    ("claim", "passage", "wrong"),
    [
        ("Staff get 26 days.", "25 days", "26 days"),
        ("They get sixteen days.", "15 Military Leave days", "sixteen days"),
        ("It has seven nodes.", "maximum 9 nodes", "seven nodes"),
        ("It has two GPUs.", "GPUs: 4", "two GPUs"),
        ("You may have up to two running.", "maximum 4 jobs", "two"),
        ("You can keep seven days, so you'd lose four.", "up to 7 unused days", "four"),
        ("It has eight H100s.", "4 x H100", "eight H100s"),
        ("İt lasts one year.", "two years", "one year"),
        ("up to 4 hours", "4 days on 4 nodes", "4 hours"),
        ("up to 5 days", "Walltime: 4 days", "5 days"),
        ("3 weeks", "3-5 days", "3 weeks"),
        ("1 TiB", "1000 GiB", "1 TiB"),
        ("5 °C", "It was -5 °C.", "5 °C"),
        ("about 1987", "1932", "1987"),
        ("the 1990s", "1985", "1990"),
        ("about 200 rooms", "260 rooms", "200 rooms"),
        ("1.5 million", "1,580,000", "1.5 million"),
        ("more than 200", "190", "200"),
        ("more than 200", "390", "200"),
        ("at most 30%", "30 percent or more", "30%"),
        ("at least 25%", "30 percent or more", "25%"),
        ("at least 9 nodes", "maximum 9 nodes", "9 nodes"),
        (">50% left", "50% left", "50%"),
        ("50% left", "more than 50% left", "50%"),
    ],
)
def test_another_number_is_missing(claim, passage, wrong):
    assert lacking(claim, passage) == [wrong]


PIECES = """0 1 2 9 10 000 2019 99999999999999999999 . , : - / ^ ⁹⁵ ⁻ ² ½ ٣ + $ % ° × <sup> İ a
    and half one twenty hundred trillion thirds of to about over may pm s k m days GiB century
    between 1:2:3 5-1:2:3 0.0 ① minus"""


def test_no_text_raises_and_every_span_is_in_its_text():
    chance, pieces = random.Random(0), PIECES.split()
    for _ in range(3000):
        claim, passage = (
            "".join(piece + chance.choice(["", " "]) for piece in chance.choices(pieces, k=8))
            for _ in range(2)
        )
        missing(claim, passage)
        assert missing(claim, claim) == []
        assert all(0 <= q.span[0] < q.span[1] <= len(claim) for q in quantities(claim))


@pytest.mark.parametrize("run", ["9", "1,", "111 ", " ", "⁹", "a", "1:", "1-", "one ", "trillion "])
def test_a_long_run_takes_little_time(run):
    start = time.process_time()
    assert missing("It took 7.5 days.", "1 " + run * (20_000 // len(run)))[0].number == 7.5
    assert time.process_time() - start < 2
