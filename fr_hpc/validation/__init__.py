"""The fact-checking library: claims, evidence, judges, verdicts and citations."""

import importlib
from typing import TYPE_CHECKING, Any

from fr_hpc.models.providers import (
    AnthropicProvider,
    GeminiProvider,
    LLMProvider,
    OllamaProvider,
    OpenAIProvider,
)
from fr_hpc.validation.judges import BaseJudge
from fr_hpc.validation.results import ClaimResult, Evidence, FactCheckResult, Polarity, Unchecked
from fr_hpc.validation.roles import Claim, Extractor, Judge, Pair, Probabilities

if TYPE_CHECKING:
    from fr_hpc.validation.checker import FactChecker
else:

    def __getattr__(name: str) -> Any:
        """Imported on first use, so that reading settings or results doesn't wait for numpy."""
        if name != "FactChecker":
            raise AttributeError(f"module 'fr_hpc.validation' has no attribute '{name}'")
        return importlib.import_module("fr_hpc.validation.checker").FactChecker


__all__ = [
    "AnthropicProvider",
    "BaseJudge",
    "Claim",
    "ClaimResult",
    "Evidence",
    "Extractor",
    "FactCheckResult",
    "FactChecker",
    "GeminiProvider",
    "Judge",
    "LLMProvider",
    "OllamaProvider",
    "OpenAIProvider",
    "Pair",
    "Polarity",
    "Probabilities",
    "Unchecked",
]
