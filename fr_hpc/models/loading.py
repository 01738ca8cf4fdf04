"""Load an embedded model: from this machine's cache where it is there, otherwise from the hub."""

from collections.abc import Callable
from typing import Any, TypeVar

from fr_hpc.errors import BackendError
from fr_hpc.models import weights

Model = TypeVar("Model")


def load_weights(read: Callable[..., Model], description: str) -> Model:
    """`read` takes the hub's `local_files_only`; `description` names the model in an error."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        try:
            # A compute node without internet would wait minutes for the hub to answer.
            return read(local_files_only=True)
        except (OSError, ValueError):
            return read()
    except Exception as error:  # the hub, transformers and torch each raise their own kinds
        raise BackendError(
            f"Can't load {description}: {error}\n"
            "Check its name and the device. Where there is no internet, fetch it beforehand "
            "with `frhpc stage`."
        ) from error


def pretrained(kind: Any, model: str, **options: Any) -> Any:
    """`kind.from_pretrained` for a folder, a name or `name@revision`. Remote code never runs."""
    name, _, revision = model.partition("@")
    if weights.is_staged(model):
        name, revision = str(weights.snapshot(model)), ""
    return kind.from_pretrained(
        name, revision=revision or "main", trust_remote_code=False, **options
    )
