"""Fact-check a model's answers against your own documents."""

import importlib
from typing import TYPE_CHECKING, Any

from fr_hpc.errors import (
    BackendError,
    CheckError,
    CutOffError,
    ExtractionError,
    FrhpcError,
    InputError,
    JudgeError,
    ProviderError,
    RequestError,
    RunError,
    SchedulerError,
    ServerError,
    SettingsError,
    StoreError,
    UsageError,
)

if TYPE_CHECKING:
    from fr_hpc.reports.api import claims, compare, diff, evaluate
    from fr_hpc.runs.api import Worker, results, status, submit
    from fr_hpc.store import LocalVectorDB
    from fr_hpc.validation import ClaimResult, FactChecker, FactCheckResult, Polarity

__all__ = [
    "BackendError",
    "CheckError",
    "ClaimResult",
    "CutOffError",
    "ExtractionError",
    "FactCheckResult",
    "FactChecker",
    "FrhpcError",
    "InputError",
    "JudgeError",
    "LocalVectorDB",
    "Polarity",
    "ProviderError",
    "RequestError",
    "RunError",
    "SchedulerError",
    "ServerError",
    "SettingsError",
    "StoreError",
    "UsageError",
    "Worker",
    "claims",
    "compare",
    "diff",
    "evaluate",
    "results",
    "status",
    "submit",
]

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "fr_hpc.reports.api": ("claims", "compare", "diff", "evaluate"),
    "fr_hpc.runs.api": ("Worker", "results", "status", "submit"),
    "fr_hpc.store": ("LocalVectorDB",),
    "fr_hpc.validation": ("ClaimResult", "FactChecker", "FactCheckResult", "Polarity"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(home), name)
        raise AttributeError(f"module 'fr_hpc' has no attribute '{name}'")
