"""FactChecker: split a text into claims, search for each, and judge it against what is found."""

import asyncio
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from fr_hpc.errors import CheckError, ExtractionError, FrhpcError, SettingsError
from fr_hpc.loops import PerLoop, Slots, all_or_none, run_blocking
from fr_hpc.settings import parse
from fr_hpc.store import LocalVectorDB
from fr_hpc.validation.claims.given import locate
from fr_hpc.validation.claims.sentences import sentence_claims
from fr_hpc.validation.evidence import passages
from fr_hpc.validation.evidence.search import Chunk, Context, Contexts, Database, Search
from fr_hpc.validation.evidence.subjects import same_subject
from fr_hpc.validation.judges.judging import Judging
from fr_hpc.validation.judges.nli import NLIJudge
from fr_hpc.validation.judges.readers import ChunkReader, Reading, SentenceReader
from fr_hpc.validation.results import ClaimResult, Evidence, FactCheckResult, Scope
from fr_hpc.validation.roles import Claim, Extractor, Judge, Probabilities
from fr_hpc.validation.settings import CheckSettings, embedded_judge
from fr_hpc.validation.verdicts import decide, summarise

CLAIMS_PER_GROUP = 32  # of one text, searched and judged together
PLAINLY_UNRELATED = 0.9

# transformers changes global state while it loads a model, so two threads must not load at once.
_loading = threading.Lock()


class _Task(NamedTuple):
    """One text, and where to look for its evidence."""

    text: str
    scopes: list[Scope]
    contexts: Contexts
    sources: tuple[str, ...]


class FactChecker:
    """Checks texts against `databases`: one store or a list, which may be empty given contexts.

    `llm` is an Anthropic, OpenAI, Google GenAI or Ollama client, or an `LLMProvider`; it extracts
    the claims and judges them. Without one, sentences are the claims and an embedded NLI model is
    the judge. `extractor` and `judge` each replace one of the two. `CheckSettings` describes the
    other arguments, and lists the further `settings`.

    One checker serves any number of threads and event loops.
    """

    def __init__(
        self,
        databases: Database | Sequence[Database],
        llm: Any = None,
        model: str | None = None,
        similarity_threshold: float = 0.3,
        min_grounding_score: float = 0.7,
        search_type: str = "hybrid",
        top_k: int = 5,
        max_concurrent: int = 5,
        *,
        extractor: Extractor | None = None,
        judge: Judge | None = None,
        **settings: Any,
    ) -> None:
        settings.update(
            similarity_threshold=similarity_threshold,
            min_grounding_score=min_grounding_score,
            search_type=search_type,
            top_k=top_k,
            max_concurrent=max_concurrent,
        )
        # NumPy's numbers, as from a loop over np.linspace, become Python's.
        plain = {key: v.item() if hasattr(v, "item") else v for key, v in settings.items()}
        self.settings = parse(CheckSettings, plain, "FactChecker")
        if llm is not None:
            from fr_hpc.models.providers import as_provider
            from fr_hpc.validation.claims.llm import LLMExtractor
            from fr_hpc.validation.judges.llm import LLMJudge

            provider = as_provider(llm, model)
            extractor = extractor or LLMExtractor(provider, self.settings.max_concurrent)
            judge = judge or LLMJudge(provider)
        elif model is not None:
            raise SettingsError(
                "`model` names the model of `llm`, and there is no llm. "
                "To change the embedded judge, pass nli_model."
            )
        for role, given, method in (("extractor", extractor, "extract"), ("judge", judge, "judge")):
            if given is not None and not callable(getattr(given, method, None)):
                raise SettingsError(f"`{role}` must be an object with an async `{method}` method.")
        judge = judge or NLIJudge(embedded_judge(self.settings), self.settings.device)

        listed: Any = databases if isinstance(databases, list | tuple) else [databases]
        self._search = Search(list(listed), self.settings)
        self._extractor = extractor
        self._embedded = judge if isinstance(judge, NLIJudge) else None
        self._judging = Judging(judge)
        self._reader: ChunkReader | SentenceReader = ChunkReader(self._judging)
        if self._embedded:
            self._reader = SentenceReader(self._judging, self.settings)
        self._slots = PerLoop(lambda: Slots(self.settings.max_concurrent))
        self._clocks = {stage: _Clock() for stage in ("claims", "evidence", "judge")}
        self._claims_checked = 0
        self._is_loaded = False

    def check(
        self,
        text: str,
        sources: Sequence[str] | None = None,
        *,
        question: str | None = None,
        claims: Sequence[str | Claim] | None = None,
        contexts: Sequence[Context] | None = None,
    ) -> FactCheckResult:
        """`check_async` for plain code. It also works under a running event loop."""
        return run_blocking(
            self.check_async(text, sources, question=question, claims=claims, contexts=contexts)
        )

    async def check_async(
        self,
        text: str,
        sources: Sequence[str] | None = None,
        *,
        question: str | None = None,
        claims: Sequence[str | Claim] | None = None,
        contexts: Sequence[Context] | None = None,
    ) -> FactCheckResult:
        """Check one text. Concurrent calls share batches.

        Each claim is judged against `contexts` (strings, or dicts with `text`, `id` and `title`),
        then the documents named in `sources`, then all documents, until it is grounded.
        `claims` skips extraction and gives one result for each, in order. `question` is what the
        text answers, and helps an LLM to make the claims stand alone.

        Raises CheckError where this text gets no usable answer, and BackendError where none would.
        """
        if not isinstance(text, str):
            raise SettingsError(f"The text to check must be a string, not {type(text).__name__}.")
        if not claims and not any(map(str.isalnum, text)):
            raise CheckError("The text is empty or has no words, so there is nothing to check.")
        task = self._plan(text, sources, contexts)
        found = await self._claims(text, question, claims)
        if found and self._embedded and not self._is_loaded:
            await asyncio.to_thread(self.load)
        size = CLAIMS_PER_GROUP
        if not self._embedded:
            size = min(size, self.settings.max_concurrent)
        groups = await all_or_none(
            self._check_group(task, found[at : at + size]) for at in range(0, len(found), size)
        )
        self._claims_checked += len(found)
        unknown = self._search.unknown(task.sources)
        return summarise(text, [result for group in groups for result in group], unknown)

    def load(self) -> None:
        """Load the embedded models now, and not during the first check."""
        with _loading:
            if self.settings.search_type != "keyword":
                for database in self._search.databases:
                    if isinstance(database, LocalVectorDB):
                        database.embedder.load()
            if self._embedded:
                self._embedded.load()
            self._is_loaded = True

    @property
    def stage_seconds(self) -> dict[str, float]:
        """For how long each stage had work under way. Stages overlap."""
        busy = {stage: clock.busy_s for stage, clock in self._clocks.items()}
        return {"claims": busy.pop("claims"), "search": self._search.batcher.busy_s, **busy}

    @property
    def counts(self) -> dict[str, int]:
        """The claims checked so far, and the pairs of passage and claim that the judge read."""
        return {"claims": self._claims_checked, "pairs": self._judging.pairs_judged}

    def _plan(
        self, text: str, sources: Sequence[str] | None, contexts: Sequence[Context] | None
    ) -> _Task:
        own = Contexts(_as_list(contexts))
        names = tuple(dict.fromkeys(map(str, _as_list(sources))))
        scopes: list[Scope] = ["contexts"] if own.chunks else []
        if self._search.databases:
            if names:
                scopes.append("sources")
            if not (self.settings.stay_within_sources and (names or contexts)):
                scopes.append("all")
        if not scopes:
            raise CheckError("There is nothing to check against: give a database, or contexts.")
        return _Task(text, scopes, own, names)

    async def _claims(
        self, text: str, question: str | None, given: Sequence[str | Claim] | None
    ) -> list[Claim]:
        with self._clocks["claims"].running():
            if given is not None:
                listed = _as_list(given)
                for number, claim in enumerate(listed, 1):
                    words = claim.text if isinstance(claim, Claim) else claim
                    if not isinstance(words, str) or not words.strip():
                        raise CheckError(f"Claim {number} is empty or not a string: {claim!r}.")
                return locate(listed, text)
            if self._extractor is None:
                return sentence_claims(text)
            try:
                async with self._slots.get().hold(1):
                    return locate(list(await self._extractor.extract(text, question)), text)
            except FrhpcError:
                raise
            except Exception as error:
                problem = f"Extracting claims failed with {type(error).__name__}: {error}"
                raise ExtractionError(problem) from error

    async def _check_group(self, task: _Task, claims: list[Claim]) -> list[ClaimResult]:
        async with self._slots.get().hold(0 if self._embedded else len(claims)):
            results = [decide(claim, task.text, [], self.settings) for claim in claims]
            for scope in task.scopes:
                numbers = [n for n, result in enumerate(results) if not result.grounded]
                if not numbers:
                    break
                wider = await self._gather_evidence(task, scope, [results[n] for n in numbers])
                for n, evidence in zip(numbers, wider, strict=True):
                    results[n] = decide(claims[n], task.text, evidence, self.settings)
            return results

    async def _gather_evidence(
        self, task: _Task, scope: Scope, so_far: list[ClaimResult]
    ) -> list[list[Evidence]]:
        """Each claim's evidence so far, and what one more search adds to it."""
        claims = [result.claim for result in so_far]
        if scope == "contexts":
            found = [task.contexts.find(claim, self.settings.top_k) for claim in claims]
        else:
            found = await self._search.find(claims, task.sources if scope == "sources" else None)

        with self._clocks["evidence"].running():
            chosen = [
                (number, reading)
                for number, chunks in enumerate(found)
                for reading in self._unread(so_far[number], chunks)
            ]
        with self._clocks["judge"].running():
            answers = await self._reader.read([reading for _, reading in chosen])
        evidence = [list(result.evidence) for result in so_far]
        with self._clocks["evidence"].running():
            for (number, reading), answer in zip(chosen, answers, strict=True):
                evidence[number].append(self._evidence(reading, answer, scope))
        return evidence

    def _unread(self, so_far: ClaimResult, chunks: list[Chunk]) -> list[Reading]:
        """A wider search finds much of what a narrower one did."""
        seen = {(e.database_name, e.source_id, e.passage) for e in so_far.evidence}
        return [
            reading
            for reading in self._reader.choose(so_far.claim, chunks)
            if (*reading.passage.chunk[:2], reading.passage.text) not in seen
        ]

    def _evidence(self, reading: Reading, answer: Probabilities, scope: Scope) -> Evidence:
        claim, passage, _ = reading
        # Most of what an LLM reads is plainly unrelated, and not worth a search for its best lines.
        if not self._embedded and answer.unrelated < PLAINLY_UNRELATED:
            passage = passages.narrowed(claim, passage)
        chunk, (start, end) = passage.chunk, passage.quoted
        return Evidence(
            passage.text,
            *answer,
            source_id=chunk.document_id,
            database_name=chunk.database_name,
            similarity=chunk.score,
            excerpt=chunk.content[start:end],
            excerpt_span=(chunk.start + start, chunk.start + end),
            scope=scope,
            same_subject=answer.contradicts <= answer.supports
            or same_subject(claim, f"{passage.text}\n{chunk.content}\n{chunk.document_id}"),
        )


def _as_list(values: Any) -> list[Any]:
    """One id, claim or context on its own means a list of it, never its letters."""
    if values is None:
        return []
    return [values] if isinstance(values, str | int | dict | Claim) else list(values)


class _Clock:
    """Adds up the time during which at least one caller is inside."""

    def __init__(self) -> None:
        self._inside = 0
        self._since = self._total_s = 0.0

    @property
    def busy_s(self) -> float:
        return self._total_s + (time.perf_counter() - self._since if self._inside else 0.0)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._total_s, self._since = self.busy_s, time.perf_counter()
        self._inside += 1
        try:
            yield
        finally:
            self._total_s, self._since = self.busy_s, time.perf_counter()
            self._inside -= 1
