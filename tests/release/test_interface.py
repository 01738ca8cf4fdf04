"""A program written against release 0.1.0 keeps working. Additions are free."""

import json
import pkgutil
import subprocess
import sys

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


def test_every_name_is_where_it_was_and_takes_what_it_took():
    present, broken = surface.python_surface(), []
    for name, before in SAID["python"].items():
        if (now := present.get(name)) is None:
            broken.append(f"{name} is gone")
            continue
        lost = broken_calls(before.get("call", ""), now.get("call", ""))
        lost += [base for base in before.get("bases", []) if base not in now["bases"]]
        for member, call in before.get("members", {}).items():
            if member not in now["members"]:
                lost.append(member)
            elif call:
                lost += [f"{member}({w})" for w in broken_calls(call, now["members"][member] or "")]
        broken += [f"{name}: {what}" for what in lost]
    assert broken == []


def test_every_name_is_also_in_the_module_that_defined_it():
    public = {name.partition(":")[2]: pkgutil.resolve_name(name) for name in SAID["python"]}
    for home in SAID["homes"]:
        assert pkgutil.resolve_name(home) is public[home.partition(":")[2]], home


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


def test_the_old_paths_import_in_every_form_without_torch():
    program = """
import sys
import fr_hpc.validation.providers.openai
from fr_hpc.validation import OpenAIProvider, providers
from fr_hpc.validation.providers.base import LLMProvider
from fr_hpc.runs.status import RunStatus
from fr_hpc.validation.checker import FactChecker

assert fr_hpc.validation.providers.openai.OpenAIProvider is OpenAIProvider
assert providers.OpenAIProvider is OpenAIProvider
assert providers.LLMProvider is LLMProvider
assert fr_hpc.FactChecker is FactChecker
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
