"""A program written against release 0.1.0 keeps working. Additions are free."""

import json

import pytest

from tests.release import surface
from tests.release.samples import SAMPLES

SAID = json.loads((SAMPLES / "said.json").read_text())


def broken_calls(before, now):
    """The parameters that would make a call fail which worked `before`."""
    before, now = before.split(), now.split()

    def still_taken(word):
        name = word.rstrip("=").rpartition(":")[2]
        same = [new for new in now if new.rstrip("=").rpartition(":")[2] == name]
        if not same:
            return ":" not in word and word != "*" and "**" in now
        keeps_place = ":" not in word or same[0].rstrip("=") == word.rstrip("=")
        return keeps_place and (same[0].endswith("=") or not word.endswith("="))

    known = {word.rstrip("=").rpartition(":")[2] for word in before}
    needed = [w for w in now if w[-1] not in "=*" and w.rpartition(":")[2] not in known]
    return [word for word in before if not still_taken(word)] + needed


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        ("0:a 1:b= 2:more= c= d=", []),
        ("0:a 1:b= **", []),
        ("0:a 1:more= 2:b= c=", ["1:b="]),
        ("0:a 1:b= c", ["c="]),
        ("0:a 1:b= d", ["c=", "d"]),
    ],
)
def test_a_changed_signature_is_told_from_a_grown_one(now, broken):
    assert broken_calls("0:a 1:b= c=", now) == broken


def test_every_command_and_flag_is_still_taken():
    present = surface.command_surface()
    for command, before in SAID["commands"].items():
        now = present[command]
        assert before.keys() <= now.keys(), command
        for flag, traits in now.items():
            old = before.get(flag, "")
            assert "required" in old or "required" not in traits, (command, flag)
            if flag in before:
                assert ("switch" in old) == ("switch" in traits), (command, flag)
                assert "many" in traits or "many" not in old, (command, flag)
