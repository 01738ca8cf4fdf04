import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fr_hpc import FactChecker, SettingsError
from fr_hpc.validation.judges.calibration import likeliest_wins
from fr_hpc.validation.judges.choice import named_judge
from fr_hpc.validation.judges.named.factcg import FactCG
from fr_hpc.validation.roles import Pair, Probabilities
from fr_hpc.validation.settings import CheckSettings


def trained(folder, **lineage):
    (folder / "config.json").write_text(json.dumps({"frhpc": {"reads_like": "nli"} | lineage}))
    return str(folder)


@given(st.lists(st.integers(0, 1000), min_size=3, max_size=3, unique=True))
def test_the_likeliest_verdict_and_no_other_reaches_its_default_threshold(counts):
    raw = Probabilities(*(count / sum(counts) for count in counts))
    answer, usual = likeliest_wins(raw), CheckSettings()
    assert sum(answer) == pytest.approx(1)
    assert (answer.supports >= usual.min_grounding_score) == (raw.supports == max(raw))
    assert (answer.contradicts >= usual.min_contradiction_score) == (raw.contradicts == max(raw))


def test_the_word_curves_spare_a_trained_judge_however_it_is_named(tmp_path):
    pair, raw = (
        Pair("Aspirin eases pain.", "Salicylates relieve aches."),
        Probabilities(0.8, 0.1, 0.1),
    )
    folder = trained(tmp_path)
    assert named_judge("nli", CheckSettings()).adjusted(pair, raw).supports < 0.8
    for name, settings in (
        (folder, {}),
        ("nli", {"nli_model": folder}),
        ("ours", {"judge_models": {"ours": folder}}),
    ):
        assert named_judge(name, CheckSettings(**settings)).adjusted(pair, raw).supports > 0.8


def test_it_reads_as_the_judge_that_it_began_from(tmp_path):
    judge = named_judge(trained(tmp_path, reads_like="factcg"), CheckSettings())
    assert isinstance(judge, FactCG)
    assert judge.weights() == [str(tmp_path)]


def test_a_later_format_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="needs a newer frhpc"):
        FactChecker([], judge=trained(tmp_path, format=2))
