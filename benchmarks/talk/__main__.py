"""Fit the models that tell talk from statements and refusals from both, and score them.

    python -m benchmarks.talk [--write]

The three .txt files are model-written and model-labelled, and most lines are meant to be hard.
"""

import argparse
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from fr_hpc.text.english import words
from fr_hpc.validation.claims import talk_model
from fr_hpc.validation.claims.answer import Answer
from fr_hpc.validation.claims.declining import declines
from fr_hpc.validation.claims.talk_model import chance_of, signs, weights_file

LEAST_USES = 4  # A rarer word is a blank, so that the model learns what unknown words mean.
LEAST_WEIGHT = 0.1
SET_PHRASE_SCALE = 4  # A set phrase has one example, which must be enough to learn it.


def fit(sentences, labels) -> dict[str, float]:
    uses = Counter(word for sentence in sentences for word in set(words(sentence)))
    known = {word for word, n in uses.items() if n >= LEAST_USES and not word[0].isdigit()}
    vectors = CountVectorizer(analyzer=lambda sentence: signs(sentence, known))
    rows = vectors.fit_transform(sentences)
    names = vectors.get_feature_names_out()
    is_repeated = np.asarray(rows.sum(0))[0] > 1
    scales = np.where([name[0] == "=" for name in names], SET_PHRASE_SCALE, is_repeated)
    # Every sentence has one sign of each kind in angle brackets, and those carry the constant.
    model = LogisticRegression(fit_intercept=False, max_iter=1000)
    weights = zip(names, scales * model.fit(rows.multiply(scales), labels).coef_[0], strict=True)
    return {sign: round(w, 2) for sign, w in weights if abs(w) >= LEAST_WEIGHT or sign in known}


def left_out(sentences, labels, is_taken):
    """What `is_taken` says of each sentence, under weights that were fitted without it."""
    taken = np.zeros(len(labels), bool)
    for seen, unseen in StratifiedKFold(10, shuffle=True, random_state=0).split(sentences, labels):
        weights = fit(sentences[seen], labels[seen])
        chance_of.cache_clear()
        with patch.object(talk_model, "_weights", return_value=weights):
            taken[unseen] = [is_taken(each) for each in sentences[unseen]]
    return taken


def examples(kind):
    statements, talk, refusals = (
        Path(__file__).with_name(f"{name}.txt").read_text("utf-8").splitlines()
        for name in ("statements", "talk", "declines")
    )
    others, own = (statements, talk + refusals) if kind == "talk" else (statements + talk, refusals)
    return np.array(others + own, object), np.arange(len(others + own)) >= len(others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the package's weights")
    tests = {
        "talk": lambda sentence: not Answer(sentence).statements,
        "decline": declines,
    }
    for kind, is_taken in tests.items():
        sentences, labels = examples(kind)
        if parser.parse_args().write:
            lines = (f"{sign}\t{weight:g}\n" for sign, weight in fit(sentences, labels).items())
            weights_file(kind).write_text("".join(lines), "utf-8")
        taken = left_out(sentences, labels, is_taken)
        print(f"{kind}: {taken[labels].mean():.1%} of {labels.sum():,} found")
        print(f"{kind}: {taken[~labels].mean():.1%} of {(~labels).sum():,} others taken for it")


if __name__ == "__main__":
    main()
