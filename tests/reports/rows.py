"""Result rows for tests, with verdicts from the checker's own rule."""

from fr_hpc.validation.results import Evidence, Quotation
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


def found_in(scope, row, **claim_fields):
    """The row with its one claim's evidence from that search."""
    (claim,) = row["claims"]
    claim["evidence"][0]["scope"] = scope
    claim |= {"scope": scope if claim["source_id"] else None, **claim_fields}
    return row


def abstention(id, passage="The budget is $500.", place="line 3"):
    row = result_row(id, [], question="Is there a budget?", text="I don't know.", contexts=[])
    best = Quotation("remote.md", "kb", passage, place, 0.6)
    return row | {"abstained": True, "best_passage": best.to_dict()}


def _with_contexts(id, judged, scope, source, sentence="It is so.", quote="It is.", **claim_fields):
    row = result_row(id, [judged], [sentence], quote, source, contexts=["C."], question="Why?")
    return found_in(scope, row, **claim_fields)


FAULTY = [
    _with_contexts("fine", SUPPORTED, "contexts", "context-1"),
    _with_contexts("missed", SUPPORTED, "all", "leave.md"),
    abstention("declined"),
    _with_contexts("made up", UNRELATED, "all", "leave.md", reason="Nothing was found on this."),
    _with_contexts(
        "wrong",
        CONTRADICTED,
        "contexts",
        "benefits.md",
        "🙂 It pays 100% of it.",
        "It pays __75%__ of the [premium](plans/health.html).",
        reason="The passage says 75%, not 100%.",
        unsupported_spans=[[10, 14]],
        source_place="Benefits > Health, line 42",
    ),
    _with_contexts("unfounded", CONTRADICTED, "all", "leave.md"),
]
