"""How compared figures came about, for a paper's appendix, and where runs were judged apart."""

import hashlib
import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fr_hpc.reports.bootstrap import RESAMPLES, SEED
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.tables import setting
from fr_hpc.runs.job import dotted
from fr_hpc.runs.state.heartbeat import software_used
from fr_hpc.runs.state.versions import pinned_versions

_LIBRARIES = ("frhpc", "numpy", "sentence-transformers", "torch", "transformers")
_STORE = "the store "


def method_record(
    runs: Sequence[Finished], by: Sequence[str], labels: Sequence[Path]
) -> dict[str, Any]:
    return {
        "software": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        "intervals": {"level": 0.95, "resamples": RESAMPLES, "seed": SEED, "unit": "question"},
        "by": list(by),
        "labels_sha256": {str(path): _sha256(path) for path in labels},
        "runs": {
            results.name: {
                "records": results.run.manifest.records,
                "input_sha256": _sha256(results.run.input),
                "results": results.file.name,
                "results_sha256": _sha256(results.file),
                "versions": pinned_versions(results.run),
                "software": software_used(results.run),
                "settings": results.run.manifest.settings,
            }
            for results in runs
        },
    }


def judged_differently(runs: Sequence[Finished]) -> Iterator[str]:
    """A warning for each run whose verdicts came about otherwise than the first run's."""
    first, *others = runs
    for other in others:
        if changes := judging_differences(first, other):
            yield (
                f"{first.name} and {other.name} were judged differently, so a difference may be "
                f"the checker's and not the answers': {'; '.join(changes)}."
            )


def judging_differences(first: Finished, other: Finished) -> list[str]:
    ours, our_versions = _judging(first), pinned_versions(first.run)
    theirs, their_versions = _judging(other), pinned_versions(other.run)
    # Weights that only one run names are a writer's, or show in the settings already.
    shared = sorted(our_versions.keys() & their_versions.keys())
    pairs = {key: (ours.get(key), theirs.get(key)) for key in ours | theirs}
    pairs = {k: both for k, both in pairs.items() if None not in both or "servers." not in k}
    pairs |= {key: (our_versions[key][:12], their_versions[key][:12]) for key in shared}
    return [f"{key} ({setting(a)}, {setting(b)})" for key, (a, b) in pairs.items() if a != b]


def _judging(results: Finished) -> dict[str, Any]:
    """The settings that decide verdicts. Servers that only write answers are not among them."""
    settings = results.run.manifest.settings
    table = dict(settings.get("factcheck", {}))
    roles = [table.get("claims"), table.get("judge")]
    used = [name for role in roles for name in (role if isinstance(role, list) else [role])]
    servers = {name: server for name, server in settings["servers"].items() if name in used}
    # Stores are told by their contents, since the same one may lie anywhere.
    stores = sorted(
        v[:12] for key, v in pinned_versions(results.run).items() if key.startswith(_STORE)
    )
    table |= {"stores": stores, "corpus": None}
    return dotted({"factcheck": table, "servers": servers, "results file": results.file.name})


def _sha256(path: Path) -> str | None:
    if not path.is_file():  # such as a pattern for several files
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
