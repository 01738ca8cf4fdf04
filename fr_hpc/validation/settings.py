"""The plain settings of FactChecker, which are also the keys of a job file's [factcheck]."""

from typing import Annotated, Literal

from msgspec import Meta

from fr_hpc.errors import SettingsError
from fr_hpc.settings import Settings
from fr_hpc.validation.fit import Fit, Share

DEFAULT_JUDGE = "nli"
NLI_MODELS = {  # by preset
    "default": "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli",
    "fast": "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
}

Count = Annotated[int, Meta(ge=1)]


class CheckSettings(Settings, frozen=True):
    # The least retrieval score at which a database's chunk is judged.
    similarity_threshold: Share = 0.3
    # The least probability at which support grounds a claim.
    min_grounding_score: Share = 0.7
    # How evidence is found: by meaning, by words, or by both.
    search_type: Literal["vector", "keyword", "hybrid"] = "hybrid"
    # Chunks for each claim from each database, and from a text's own contexts.
    top_k: Count = 5
    # Claims under way at once. The embedded judge forms its own batches and ignores it.
    max_concurrent: Count = 5

    # The least probability at which a contradiction counts.
    min_contradiction_score: Share = 0.63
    # On a disputed claim the stronger side wins, unless this lets the contradiction always win.
    contradiction_wins: bool = False
    # A contradiction counts only from evidence that names what the claim is about.
    require_same_subject: bool = True
    # Where a text has `sources` or `contexts`, never search the other documents.
    stay_within_sources: bool = False
    # Ask the judge a few more questions about each flagged claim, to find its faulty words.
    find_faulty_words: bool = True

    # "fast" takes a smaller embedded judge, which reads one document of each database.
    preset: Literal["default", "fast"] = "default"
    # In place of the preset's judge: a hub name or folder of an NLI classifier with three labels.
    nli_model: str | None = None
    # Let the words that a passage lacks cast doubt on the NLI judge's probabilities.
    calibrate: bool = True
    # Other weights for a named judge, by its name: a folder, or a hub name with "@revision". A
    # judge from `frhpc train` may take any name here.
    judge_models: dict[str, str] = {}
    # A cascade passes a claim on if its best support or contradiction is between these.
    cascade_doubt: tuple[Share, Share] = (0.3, 0.8)
    # A file from `frhpc calibrate`, which fits the judge and its thresholds to your labels.
    calibration: Fit | None = None
    # Where embedded models run, such as "cpu" or "cuda:1". Default: a GPU if there is one.
    device: str | None = None
    # Of an embedded judge. "auto" is 16 bits on a GPU; on a CPU, int8 where that runs.
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = "auto"

    def __post_init__(self) -> None:
        if self.cascade_doubt[0] > self.cascade_doubt[1]:
            raise SettingsError("`cascade_doubt` is a range, so give its lower end first.")


# These turn judged evidence into verdicts, so changing them needs no model.
VERDICT_SETTINGS = frozenset(
    {"min_grounding_score", "min_contradiction_score", "contradiction_wins", "require_same_subject"}
)


def embedded_judge(settings: CheckSettings) -> str:
    """The hub name or folder of the embedded judge's model."""
    return settings.nli_model or NLI_MODELS[settings.preset]
