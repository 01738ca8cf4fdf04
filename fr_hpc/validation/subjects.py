"""Whether evidence is about the same subject as a claim."""

import re

from fr_hpc.store.keywords import terms

_NAME = re.compile(r"\b[A-Z][\w'’-]*(?: [A-Z][\w'’-]*)+")


def same_subject(claim: str, evidence: str) -> bool:
    """False where the claim names somebody or something, and the evidence has none of its names."""
    names = set(terms(" ".join(_NAME.findall(claim))))
    return not names or not names.isdisjoint(terms(evidence))
