"""A judge that `frhpc train` wrote: a model's folder, whose config.json says how it reads."""

from pathlib import Path

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.models.weights import snapshot

FORMAT = 1


class Lineage(msgspec.Struct, frozen=True, kw_only=True):
    """The key `frhpc` of config.json."""

    format: int = FORMAT
    reads_like: str = ""  # the installed judge whose passages and prompt it was trained on
    knows_only_english: bool = False
    lessons: str = ""  # a digest of what it learned from, and how


class _Config(msgspec.Struct):
    frhpc: Lineage | None = None


def lineage_of(model: str) -> Lineage | None:
    """None for any other model, and for one that isn't here."""
    config = (snapshot(model) or Path(model)) / "config.json"
    try:
        lineage = msgspec.json.decode(config.read_bytes(), type=_Config).frhpc
    except (OSError, msgspec.DecodeError):
        return None
    if lineage and lineage.format > FORMAT:
        raise SettingsError(f"{model} has judge format {lineage.format}, and needs a newer frhpc.")
    return lineage


def require_trained(folder: str) -> None:
    if not lineage_of(folder):
        raise SettingsError(
            f"judge: {folder} holds no judge that `frhpc train` has finished. For another NLI "
            "model, set nli_model."
        )
