"""A text's way to its verdicts: claims, then for each a search, a judgment and a decision."""

import asyncio
import threading
from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from fr_hpc.clock import BusyClock
from fr_hpc.errors import ExtractionError, FrhpcError
from fr_hpc.loops import PerLoop, Slots, all_or_none
from fr_hpc.text.language import is_foreign
from fr_hpc.validation.claims.answer import Answer, read_answer
from fr_hpc.validation.claims.declining import abstains
from fr_hpc.validation.claims.given import locate
from fr_hpc.validation.claims.markers import cited_names
from fr_hpc.validation.claims.sentences import sentence_claims
from fr_hpc.validation.evidence.chunks import Chunk
from fr_hpc.validation.evidence.places import Places
from fr_hpc.validation.evidence.quoting import best_passage
from fr_hpc.validation.evidence.search import Search
from fr_hpc.validation.evidence.subjects import on_subject
from fr_hpc.validation.explain.probe import probe
from fr_hpc.validation.judges import BaseJudge
from fr_hpc.validation.results import ClaimResult, Evidence, FactCheckResult, Quotation, Scope
from fr_hpc.validation.roles import Claim, Extractor
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.subject import MOST_SENTENCES_BACK, Conversation, Subject
from fr_hpc.validation.verdicts import decide, summarise, unsupportive

CLAIMS_PER_GROUP = 32  # of one text, searched and judged together

# transformers changes global state while it loads a model, so two threads must not load at once.
_loading = threading.Lock()


class Pipeline:
    def __init__(
        self, extractor: Extractor | None, judge: BaseJudge, search: Search, settings: CheckSettings
    ) -> None:
        self.extractor, self.judge, self.search, self.settings = extractor, judge, search, settings
        self.clocks = {stage: BusyClock() for stage in ("claims", "evidence", "judge")}
        self.claims_checked = 0
        self._slots = PerLoop(lambda: Slots(settings.max_concurrent))
        self._is_loaded = False

    def load(self, with_judge: bool = True) -> None:
        with _loading:
            if not self._is_loaded:
                self.search.load()
                if with_judge:
                    self.judge.load()
                    self._is_loaded = True

    async def run(
        self, text: str, conversation: Conversation, given: Sequence[str | Claim], places: Places
    ) -> FactCheckResult:
        with self.clocks["claims"].running():
            answer = read_answer(text, places.citable.named)
            claims = await self._claims(answer, conversation, given)
            subjects = _subjects(claims, answer, conversation)
            open_results = [
                ClaimResult(
                    claim.text, False, 0.0, span=claim.span, cited=_cited(claim, answer, places)
                )
                for claim in claims
            ]
        if claims and not self._is_loaded:
            await asyncio.to_thread(self.load)
        size = CLAIMS_PER_GROUP
        if not self.judge.is_embedded:
            size = min(size, self.settings.max_concurrent)
        groups = await all_or_none(
            self._check(text, open_results[at : at + size], subjects[at : at + size], places)
            for at in range(0, len(claims), size)
        )
        self.claims_checked += len(claims)
        results = [result for group in groups for result in group]
        warnings = _language_warnings(self.judge, results)
        notes = (places.unknown(), answer.unchecked(claims), warnings)
        if not abstains(answer, conversation.asked or conversation.question):
            return summarise(text, results, *notes)
        return summarise(
            text, results, *notes, True, await self._best_passage(conversation, places)
        )

    async def _best_passage(self, conversation: Conversation, places: Places) -> Quotation | None:
        """What the widest search finds for the question, which the answer might have used."""
        if not (question := conversation.in_short):
            return None
        await asyncio.to_thread(self.load, with_judge=False)
        (found,) = await places.find(places.scopes[-1], [question])
        return best_passage(question, found[0]) if found and found[0].score else None

    async def _claims(
        self, answer: Answer, conversation: Conversation, given: Sequence[str | Claim]
    ) -> list[Claim]:
        if given:
            return locate(given, answer.structure)
        if self.extractor is None:
            return sentence_claims(answer, conversation)
        try:
            async with self._slots.get().hold(1):
                # A user's own extractor takes only the question.
                if within := getattr(self.extractor, "extract_within", None):
                    found = await within(answer.text, conversation)
                else:
                    found = await self.extractor.extract(answer.text, conversation.written)
            return locate(list(found), answer.structure)
        except FrhpcError:
            raise
        except Exception as error:
            problem = f"Extracting claims failed with {type(error).__name__}: {error}"
            raise ExtractionError(problem) from error

    async def _check(
        self, text: str, results: list[ClaimResult], subjects: list[Subject], places: Places
    ) -> list[ClaimResult]:
        """Search ever more widely until a claim is grounded, then hear the sources it cites."""
        offers: list[list[Chunk]] = [[] for _ in results]
        queries = [each.query(r.claim) for each, r in zip(subjects, results, strict=True)]

        # What is the same for every claim of the text, a server reads only once.
        is_together = await self.judge.reads_together()
        whole = {scope: places.whole(scope) if is_together else [] for scope in places.scopes}

        async def find_in(source: str, n: int) -> list[Chunk]:
            own = [c for chunks in whole.values() for c in chunks if c.document_id == source]
            return await places.find_in(source, queries[n]) + own

        async def find(scope: Scope, numbers: list[int]) -> list[list[Chunk]]:
            found = await places.find(scope, [queries[n] for n in numbers])
            # A reply may share no word with the passage that its question finds.
            asked = ["" if results[n].evidence else subjects[n].question for n in numbers]
            if missed := [at for at, hits in enumerate(found) if not hits and asked[at]]:
                again = await places.find(scope, [asked[at] for at in missed])
                for at, hits in zip(missed, again, strict=True):
                    found[at] = hits
            return [hits + whole[scope] for hits in found]

        async def weigh(numbers: list[int], chunks: list[list[Chunk]]) -> None:
            with self.clocks["evidence"].running():
                offered = [
                    (results[n].claim, on_subject(results[n].claim, subjects[n], hits))
                    for n, hits in zip(numbers, chunks, strict=True)
                ]
            with self.clocks["judge"].running():
                weighed = await self.judge.weigh(offered)
            with self.clocks["evidence"].running():
                for n, (_, hits), found in zip(numbers, offered, weighed, strict=True):
                    offers[n] += hits
                    decide_on(n, _merged(results[n].evidence, found))

        def decide_on(n: int, evidence: list[Evidence]) -> None:
            claim = Claim(results[n].claim, results[n].span)
            results[n] = decide(claim, text, evidence, self.settings, results[n].cited)

        async with self._slots.get().hold(0 if self.judge.is_embedded else len(results)):
            for scope in places.scopes:
                if unsettled := [n for n, result in enumerate(results) if not result.grounded]:
                    await weigh(unsettled, await find(scope, unsettled))
            if unheard := [
                (n, source)
                for n, result in enumerate(results)
                for source in unsupportive(result.cited, result.evidence, self.settings)
            ]:
                searches = (find_in(source, n) for n, source in unheard)
                await weigh([n for n, _ in unheard], await all_or_none(searches))
            flagged = [n for n, result in enumerate(results) if not result.grounded]
            with self.clocks["judge"].running():
                await all_or_none(probe(results[n], offers[n], self.judge) for n in flagged)
        for n in flagged:
            decide_on(n, results[n].evidence)
        return results


def _subjects(claims: Sequence[Claim], answer: Answer, conversation: Conversation) -> list[Subject]:
    """Whoever found a claim, its place in the answer tells what was said before it."""
    starts = [unit.span[0] for unit, _ in answer.statements]
    said = [words for _, words in answer.statements]
    subjects = []
    for claim in claims:
        at = bisect_left(starts, claim.span[0]) if claim.span else 0
        is_reworded = not any(
            each in claim.text or "? " in claim.text for each in said[at : at + 1]
        )
        before = said[max(0, at - MOST_SENTENCES_BACK) : at]
        subjects.append(conversation.subject(claim.text, before, is_reworded))
    return subjects


def _cited(claim: Claim, answer: Answer, places: Places) -> list[str]:
    """The sources that the claim's sentence cites."""
    names = cited_names(answer.text[slice(*claim.span)]) if claim.span else []
    first = 0 if names and answer.counts_from_zero else 1
    found = (places.citable.resolve(name, answer.listed_sources, first) for name in names)
    return list(dict.fromkeys(filter(None, found)))


def _merged(earlier: list[Evidence], found: list[Evidence]) -> list[Evidence]:
    """A wider search finds much of what a narrower one did, but in other company it is news."""
    key = attrgetter("database_name", "source_id", "passage", "alone")
    seen = {key(e) for e in earlier if e.alone}
    return earlier + [e for e in found if key(e) not in seen]


def _language_warnings(judge: BaseJudge, results: list[ClaimResult]) -> list[str]:
    if not judge.knows_only_english:
        return []
    read = (text for r in results for text in (r.claim, *(e.passage for e in r.evidence[:1])))
    if not any(map(is_foreign, read)):
        return []
    return [
        f"The judge '{judge.name}' knows only English, and the text or its evidence is in another "
        "language. There it grounds only what stands word for word in the evidence. "
        'Set judge = "multilingual", or use an LLM.'
    ]
