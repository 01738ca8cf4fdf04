"""Find a flagged claim's faulty words: by the rule that flagged it, or by asking its judge."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, islice

from fr_hpc.errors import CheckError
from fr_hpc.text.terms import term_set
from fr_hpc.validation.evidence.chunks import Chunk
from fr_hpc.validation.evidence.passages import FoundUnit, Passage
from fr_hpc.validation.evidence.quoting import excerpt_for
from fr_hpc.validation.evidence.reading import Reading
from fr_hpc.validation.explain import edits
from fr_hpc.validation.explain.edits import Edit
from fr_hpc.validation.explain.reasons import deciding_doubt
from fr_hpc.validation.judges import BaseJudge
from fr_hpc.validation.judges.doubts import DOUBTS
from fr_hpc.validation.results import ClaimResult, Difference, Evidence
from fr_hpc.validation.roles import Pair, Probabilities

# These bound what a flagged claim may cost beyond its verdict.
MOST_SINGLES, MOST_EDITS, MOST_CHARS, LONGEST_CLAIM = 3, 3, 1800, 1000


async def probe(result: ClaimResult, chunks: Iterable[Chunk], judge: BaseJudge) -> None:
    """Give the closest evidence its `differences`, and a contradiction the line that makes it."""
    if not (evidence := result.closest):
        return
    if doubt := deciding_doubt(evidence):
        evidence.differences = _by_rule(Pair(evidence.passage, result.claim), doubt)
        return
    own = [chunk for chunk in chunks if _gave(chunk, evidence)]
    member = next((each for each in judge.members if each.name == evidence.judge), None)
    if own and member and judge.settings.find_faulty_words and len(result.claim) <= LONGEST_CLAIM:
        inquiry = _Inquiry(Reading(result.claim, own), evidence, member)
        with suppress(CheckError):  # The verdict stands without an explanation.
            is_conflict = result.contradiction or evidence.leans_against
            await (inquiry.into_conflict() if is_conflict else inquiry.into_gap())


def _gave(chunk: Chunk, evidence: Evidence) -> bool:
    source = (chunk.database_name, chunk.document_id, chunk.scope)
    is_its_source = source == (evidence.database_name, evidence.source_id, evidence.scope)
    return is_its_source and chunk.document[slice(*evidence.excerpt_span)] == evidence.excerpt


def _by_rule(pair: Pair, name: str) -> Edit:
    if name == "missing words":
        return edits.lacking_words(pair.claim, pair.passage)
    rule = next((doubt for doubt in DOUBTS if doubt.name == name), None)
    return sorted({each.span: each for each in rule.finds(pair)}.values()) if rule else []


class _Inquiry:
    """The further questions that one judge is asked about one claim and one document."""

    def __init__(self, reading: Reading, evidence: Evidence, judge: BaseJudge) -> None:
        self._reading, self._evidence, self._judge = reading, evidence, judge
        self._claim, self._chars_left = reading.claim, MOST_CHARS
        # A change must take the judge at least half of the way, or it shows nothing.
        supports, contradicts, _ = evidence.raw or (evidence.supports, evidence.contradicts, 0)
        self._least_support = max(judge.threshold, (1 + supports) / 2)
        self._most_contradiction = contradicts / 2

    async def into_conflict(self) -> None:
        """Which unit contradicts the claim alone, and which change to the claim ends that?"""
        claim, read = self._claim, self._evidence.passage
        singles = self._reading.singles(self._evidence.excerpt_spans)
        passage = await self._contradicting(singles)
        text = passage.text if passage else read
        if passage:
            self._quote(passage.key_lines)
        changes = chain(edits.replacements(claim, text), edits.cuts_of_conflict(claim, text, read))
        for edit in _first_few(changes):
            answer = await self._ask(text, edits.edited(claim, edit))
            if answer and answer.contradicts < self._most_contradiction:
                # Other words end a contradiction too where they only make the claim a stranger.
                is_mended = answer.supports > 0.5 or edits.is_like_for_like(claim, edit)
                found = edit if is_mended else [Difference(each.span) for each in edit]
                self._settle(found, [passage] if passage else singles)
                break

    async def into_gap(self) -> None:
        """Which change to the claim would have the passage support it?"""
        claim, close = self._claim, self._reading.close()
        if not close.key_lines:
            return
        self._quote(close.key_lines)
        # One other word wins no support for a claim that lacks many.
        is_near = len(term_set(claim) - term_set(close.text)) <= edits.LONGEST_REPLACEMENT
        mended = (edits.replacements if is_near else edits.for_numbers)(claim, close.text)
        for edit in _first_few(chain(islice(mended, 1), edits.cuts(claim, close.text))):
            answer = await self._ask(close.text, edits.edited(claim, edit))
            if answer and answer.supports > self._least_support:
                self._settle(edit, self._reading.singles(self._evidence.excerpt_spans))
                break

    async def _contradicting(self, singles: list[Passage]) -> Passage | None:
        if len(singles) == 1 and singles[0].text == self._evidence.passage:
            return singles[0]
        # A unit that has its own words for some of the claim's is the likeliest.
        singles = sorted(singles, key=lambda each: not any(edits.replacements(*each.pair[::-1])))
        for passage in singles[:MOST_SINGLES]:
            answer = await self._ask(passage.text, self._claim)
            if answer and self._judge.adjusted(passage.pair, answer).contradicts > 0.5:
                return passage
        return None

    async def _ask(self, passage: str, claim: str) -> Probabilities | None:
        if self._chars_left <= 0:
            return None
        self._chars_left -= len(passage) + len(claim)
        pair = self._judge.pair(passage, claim, self._reading.subject)
        return (await self._judge.memory.ask([pair]))[0]

    def _settle(self, edit: Edit, singles: list[Passage]) -> None:
        """Where the passage's own words mended the claim, the unit that has them is quoted."""
        self._evidence.differences = edit
        lines = (line for passage in singles for line in passage.lines)
        holders = [line for line in lines if edit[0].instead and edit[0].instead in line.unit.text]
        if holders:
            self._quote(holders[:1])

    def _quote(self, lines: Sequence[FoundUnit]) -> None:
        chunk, evidence = lines[0].chunk, self._evidence
        units = [line.unit for line in lines if line.chunk is chunk]
        span, evidence.excerpt_words, evidence.place = excerpt_for(self._claim, chunk, units)
        evidence.excerpt, evidence.excerpt_span = chunk.document[slice(*span)], span


def _first_few(changes: Iterable[Edit]) -> Iterable[Edit]:
    seen: list[Edit] = []
    for edit in changes:
        if edit not in seen:
            seen.append(edit)
            yield edit
        if len(seen) == MOST_EDITS:
            return
