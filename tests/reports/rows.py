"""Result rows for tests, with verdicts from the checker's own rule."""

from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Claim
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.verdicts import decide, summarise

SETTINGS = CheckSettings(min_grounding_score=0.7, min_contradiction_score=0.7)
SUPPORTED, CONTRADICTED, UNRELATED = (0.9, 0.05), (0.05, 0.9), (0.1, 0.1)


def result_row(id, judged, sentences=None, quote="A quotation.", source="doc", **fields):
    """`judged` holds each claim's probabilities of support and of contradiction."""
    sentences = sentences or [f"Claim {n} of {id}." for n in range(len(judged))]
    text, start, claims = " ".join(sentences), 0, []
    for sentence, (supports, contradicts) in zip(sentences, judged, strict=True):
        rest = 1 - supports - contradicts
        evidence = Evidence(
            quote, supports, contradicts, rest, source, "kb", 0.5, quote, (0, len(quote))
        )
        claim = Claim(sentence, (start, start + len(sentence)))
        claims.append(decide(claim, text, [evidence], SETTINGS))
        start += len(sentence) + 1
    result = summarise(text, claims).to_dict()
    return {"id": id, "status": "ok", **result, "input": {"text": text, **fields}}


def error_row(id, error="JudgeError: no verdict", **fields):
    return {"id": id, "status": "error", "error": error, "input": {"text": "Lost.", **fields}}
