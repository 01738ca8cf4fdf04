"""FactChecker: split a text into claims, search for each, and judge it against what is found."""

from collections.abc import Mapping, Sequence
from typing import Any

from fr_hpc.errors import CheckError, SettingsError
from fr_hpc.loops import run_blocking
from fr_hpc.models.providers import as_provider
from fr_hpc.settings import parse
from fr_hpc.validation.claims.llm import LLMExtractor
from fr_hpc.validation.evidence.chunks import Context
from fr_hpc.validation.evidence.places import Places
from fr_hpc.validation.evidence.search import Database, Search
from fr_hpc.validation.fit import with_fit
from fr_hpc.validation.judges.choice import make_judge
from fr_hpc.validation.judges.llm import LLMJudge
from fr_hpc.validation.pipeline import Pipeline
from fr_hpc.validation.results import FactCheckResult
from fr_hpc.validation.roles import Claim, Extractor, Judge
from fr_hpc.validation.settings import DEFAULT_JUDGE, CheckSettings
from fr_hpc.validation.subject import Conversation, Turn


class _Usual(float):
    """Marks a default. A fit's threshold replaces it, but not a number that the caller gave."""


_USUAL_GROUNDING = _Usual(0.7)


class FactChecker:
    """Checks texts against `databases`: one store or a list, which may be empty given contexts.

    `llm` is an Anthropic, OpenAI, Google GenAI or Ollama client, or an `LLMProvider`; it extracts
    the claims and judges them. Without one, sentences are the claims and an embedded NLI model is
    the judge. `extractor` and `judge` each replace one of the two, and `judge` may be the name of
    an installed one, or a list for a cascade. `judge_servers` gives a large named judge a running
    `Server`, or the settings of the one to start. `CheckSettings` describes the other arguments and
    the further `settings`.

    One checker serves any number of threads and event loops.
    """

    def __init__(
        self,
        databases: Database | Sequence[Database],
        llm: Any = None,
        model: str | None = None,
        similarity_threshold: float = 0.3,
        min_grounding_score: float = _USUAL_GROUNDING,
        search_type: str = "hybrid",
        top_k: int = 5,
        max_concurrent: int = 5,
        *,
        extractor: Extractor | None = None,
        judge: Judge | str | Sequence[Judge | str] | None = None,
        judge_servers: Mapping[str, Any] | None = None,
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
        given = {key: value for key, value in plain.items() if not isinstance(value, _Usual)}
        self.settings = parse(CheckSettings, with_fit(given), "FactChecker")
        if llm is not None:
            provider = as_provider(llm, model)
            extractor = extractor or LLMExtractor(provider, self.settings.max_concurrent)
            judge = LLMJudge(provider) if judge is None else judge
        elif model is not None:
            raise SettingsError(
                "`model` names the model of `llm`, and there is no llm. "
                "To change the embedded judge, pass nli_model."
            )
        if extractor is not None and not callable(getattr(extractor, "extract", None)):
            raise SettingsError("`extractor` must be an object with an async `extract` method.")
        choice = DEFAULT_JUDGE if judge is None else judge
        self._judge = make_judge(choice, self.settings, judge_servers or {})

        listed: Any = databases if isinstance(databases, list | tuple) else [databases]
        self._search = Search(list(listed), self.settings, self._judge.is_embedded)
        self._pipeline = Pipeline(extractor, self._judge, self._search, self.settings)

    def check(
        self,
        text: str,
        sources: Sequence[str] | None = None,
        *,
        question: str | None = None,
        claims: Sequence[str | Claim] | None = None,
        contexts: Sequence[Context] | None = None,
        earlier_turns: Sequence[Turn] | None = None,
    ) -> FactCheckResult:
        """`check_async` for plain code. It also works under a running event loop."""
        return run_blocking(
            self.check_async(
                text,
                sources,
                question=question,
                claims=claims,
                contexts=contexts,
                earlier_turns=earlier_turns,
            )
        )

    async def check_async(
        self,
        text: str,
        sources: Sequence[str] | None = None,
        *,
        question: str | None = None,
        claims: Sequence[str | Claim] | None = None,
        contexts: Sequence[Context] | None = None,
        earlier_turns: Sequence[Turn] | None = None,
    ) -> FactCheckResult:
        """Check one text. Concurrent calls share batches.

        Each claim is judged against `contexts` (strings, or dicts with `text`, `id` and `title`),
        then the documents named in `sources`, then all documents, until it is grounded.
        `claims` skips extraction and gives one result for each, in order. `question` is what the
        text answers, and `earlier_turns` are the `{"role", "content"}` of the chat before that.
        Both tell what the claims are about.

        Raises CheckError where this text gets no usable answer, and BackendError where none would.
        """
        if not isinstance(text, str):
            raise SettingsError(f"The text to check must be a string, not {type(text).__name__}.")
        if not claims and not any(map(str.isalnum, text)):
            raise CheckError("The text is empty or has no words, so there is nothing to check.")
        conversation = Conversation(question, _turns(earlier_turns))
        places = Places(
            self._search,
            _as_list(sources),
            _as_list(contexts),
            self.settings,
            f"{conversation.transcript} {conversation.question} {text}",
        )
        given = _as_list(claims)
        for number, claim in enumerate(given, 1):
            words = claim.text if isinstance(claim, Claim) else claim
            if not isinstance(words, str) or not words.strip():
                raise CheckError(f"Claim {number} is empty or not a string: {claim!r}.")
        return await self._pipeline.run(text, conversation, given, places)

    def load(self) -> None:
        """Load the embedded models now, and not during the first check."""
        self._pipeline.load()

    @property
    def stage_seconds(self) -> dict[str, float]:
        """For how long each stage had work under way. Stages overlap."""
        busy = {stage: clock.busy_s for stage, clock in self._pipeline.clocks.items()}
        busy |= {f"judge {name}": s for name, s in self._judge.member_seconds.items()}
        return {"claims": busy.pop("claims"), "search": self._search.batcher.busy_s, **busy}

    @property
    def counts(self) -> dict[str, int]:
        """The claims checked so far, and the pairs of passage and claim that the judge read."""
        pairs = sum(judge.memory.pairs_judged for judge in self._judge.members)
        return {"claims": self._pipeline.claims_checked, "pairs": pairs}


def _turns(turns: Any) -> list[Turn]:
    listed = _as_list(turns)
    for number, turn in enumerate(listed, 1):
        if not isinstance(turn, Mapping) or not isinstance(turn.get("content"), str):
            raise SettingsError(
                f'Earlier turn {number} must be a dict with a "role" and a string "content".'
            )
    return [turn for turn in listed if turn.get("role") in ("user", "assistant")]


def _as_list(values: Any) -> list[Any]:
    """One id, claim or context on its own means a list of it, never its letters."""
    if values is None:
        return []
    return [values] if isinstance(values, str | int | dict | Claim) else list(values)
