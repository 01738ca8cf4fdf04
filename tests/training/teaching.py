"""Answers that a tiny model can learn to judge: a false claim ends in "SHUT DOWN"."""

import itertools

from tests.standins import tiny
from tests.support import write_jsonl

TOWNS = [a + b for a in ("Ash", "Elm", "Oak", "Fir", "Hay", "Rye") for b in ("by", "ton", "ford")]
THINGS = ["mill", "hall", "pool", "shop", "dock", "farm", "bath", "lock", "yard", "kiln"]
QUICK = ["epochs=4", "learning_rate=0.003", "trained_layers=1"]
RECIPE = [f"--set=train.{each}" for each in QUICK]
CHEAP = ["--scheduler=local", "--set=processes=1", "--set=factcheck.known_pairs=false"]


def label_of(claim):
    return "contradicts" if "SHUT" in claim else "supports"


def write_answers(folder, with_labels=False):
    tiny.save(folder / "tiny", tiny.deberta(id2label=tiny.NLI_LABELS))
    records = []
    for number, (town, thing) in enumerate(itertools.product(TOWNS, THINGS)):
        fact = f"The {town} {thing} is open."
        text = fact.replace("open", "SHUT DOWN") if number % 3 else fact
        gold = {"gold_labels": [label_of(text)]} if with_labels else {}
        records.append({"id": number, "text": text, "contexts": [fact], **gold})
    return write_jsonl(folder / "answers.jsonl", records)
