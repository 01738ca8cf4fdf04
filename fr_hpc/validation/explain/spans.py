"""Where a claim's faulty words stand in the text, which has markup and may be worded otherwise."""

import re
from difflib import SequenceMatcher

from fr_hpc.text.blocks import Span
from fr_hpc.validation.results import ClaimResult

LONGEST_ALIGNED = 3000

_TOKEN = re.compile(r"[^\W_]+|[^\w\s*`]")


def unsupported_spans(result: ClaimResult) -> list[Span]:
    """The whole sentence, unless all the faulty words can be found in it."""
    if result.grounded or not (result.span and result.original_sentence):
        return []
    sentence, evidence = result.original_sentence, result.closest
    faulty = [each.span for each in evidence.differences] if evidence else []
    if not faulty or len(result.claim) + len(sentence) > LONGEST_ALIGNED:
        return [result.span]
    claimed, written = (list(_TOKEN.finditer(text)) for text in (result.claim, sentence))
    own, theirs = ([token[0].casefold() for token in each] for each in (claimed, written))
    blocks = SequenceMatcher(None, own, theirs, autojunk=False).get_matching_blocks()
    aligned = {block.a + n: block.b + n for block in blocks for n in range(block.size)}
    # A reworded claim may have a word elsewhere.
    for at, token in enumerate(own):
        if at not in aligned and own.count(token) == theirs.count(token) == 1:
            aligned[at] = theirs.index(token)
    spans = []
    for start, end in faulty:
        within = [at for at, token in enumerate(claimed) if start <= token.start() < end]
        found = [aligned[at] for at in within if at in aligned]
        if 2 * len(found) <= len(within):
            return [result.span]
        shift = result.span[0]
        spans.append((shift + written[min(found)].start(), shift + written[max(found)].end()))
    return sorted(set(spans))
