"""The fact-checking library: claims, evidence, judges, verdicts and citations."""

import importlib
from typing import TYPE_CHECKING, Any

from fr_hpc.validation.results import ClaimResult, Evidence, FactCheckResult, Polarity, Unchecked
from fr_hpc.validation.roles import Claim, Extractor, Judge, Pair, Probabilities

if TYPE_CHECKING:
    from fr_hpc.models.providers import (
        AnthropicProvider,
        GeminiProvider,
        LLMProvider,
        OllamaProvider,
        OpenAIProvider,
    )
    from fr_hpc.validation.checker import FactChecker
    from fr_hpc.validation.judges import BaseJudge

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

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The rest is imported on first use, so that reading settings or results stays quick."""
        if name not in __all__:
            raise AttributeError(f"module 'fr_hpc.validation' has no attribute '{name}'")
        homes = {
            "FactChecker": "fr_hpc.validation.checker",
            "BaseJudge": "fr_hpc.validation.judges",
        }
        return getattr(importlib.import_module(homes.get(name, "fr_hpc.models.providers")), name)
