"""Citation markers go and name their sources. Other brackets are part of what is said."""

import pytest

from fr_hpc.text.markup import plain
from fr_hpc.validation.claims.markers import cited_names, without_markers


def read(written):
    return without_markers(plain(written), written, lambda _: False), cited_names(written)


@pytest.mark.parametrize(
    "sentence",
    [
        "The ports are [80, 443].",
        "The ports are [22, 25].",
        "The ports [22, 25] are open.",
        "Open the ports [80, 443].",
        "It must lie in [1, 500] seconds.",
        "It lies in the range [1-5].",
        "It returns [0].",
        "It returns [1, 2] and [3, 4].",
        "It scales scores [0, 1].",
        "It sorts them [3, 2, 1].",
        "The matrix is [[1, 2], [3, 4]].",
        "Set x = [1].",
        "Sizes: [1, 2]",
        "[1, 2, 3]",
        "Read sys.argv[1] and grid[0][1].",
        "It fails with code [404].",
        "It is slow (see 3 days).",
        "It is clean (source: well water).",
        "It is high (reference 70-100).",
        "It has one format (text).",
        "It is secret (not in notes.txt).",
        "He won at the Olympics (Paris, 1924).",
        "He won at two Olympics (Paris, 1924; Amsterdam, 1928).",
        *(f"It is free ({when})." for when in ("March 2019", "since 2019", "born 1950")),
        "It is free (March and April 2019).",
        "Lund et al. (2019) found it.",
    ],
)
def test_brackets_that_say_something_stay_and_cite_nothing(sentence):
    assert read(sentence) == (sentence, [])


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("It opened in 1902 [3].", ["3"]),
        ("It opened in 1902[112].", ["112"]),
        ("It opened in 1902 [1][2].", ["1", "2"]),
        ("It opened in 1902 [1], [4].", ["1", "4"]),
        ("It opened [1, 3-4] in 1902.", ["1", "3", "4"]),
        ("It opened in 1902. [0, 2]", ["0", "2"]),
        ("It opened in 1902 [[2]].", ["2"]),
        ("It opened in 1902 [^2].", ["2"]),
        ("It opened in 1902 [doc2].", ["doc2"]),
        ("It opened in 1902 (Passages 1 and 2).", ["1", "2"]),
        ("It opened in 1902 (Passage 1, step 6).", ["Passage 1"]),
        ("It opened in 1902 (Source: Staff Handbook).", ["Staff Handbook"]),
        ("It opened in 1902 (see mill.pdf, p. 3).", ["mill.pdf, p. 3"]),
        ("According to [2], it opened in 1902.", ["2"]),
        ("It opened in 1902, as stated in [2].", ["2"]),
        ("It opened in 1902 (see [2]).", ["2"]),
        ("It opened in 1902 (Lund & Asante, 2019, p. 4).", ["Lund & Asante, 2019, p. 4"]),
        ("It opened (Lund et al. 2019; Ito 2020a) in 1902.", ["Lund et al. 2019", "Ito 2020a"]),
        ("It opened in 1902 (van Dijk and Müller, 2019).", ["van Dijk and Müller, 2019"]),
        ("It opened in 1902 [Lund 2019].", ["Lund 2019"]),
    ],
)
def test_a_marker_goes_and_names_its_source(written, names):
    assert read(written) == ("It opened in 1902.", names)


def test_a_value_stays_beside_a_marker():
    assert read("The ports are [80, 443] [2].") == ("The ports are [80, 443].", ["2"])
