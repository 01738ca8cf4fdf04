"""A job's [train] table. The job's `input` is the runs to learn from."""

from typing import Annotated, Any

from msgspec import Meta

from fr_hpc.errors import SettingsError
from fr_hpc.settings import Settings
from fr_hpc.validation.settings import Count


class TrainOptions(Settings, frozen=True):
    # Where the new judge goes: a new or empty folder.
    out: str
    # Files of labels. Default: the records' own.
    labels: tuple[str, ...] = ()
    # A judge of those runs, whose verdicts take the place of labels.
    teacher: str | None = None
    # What it starts from: an embedded judge's name, or an NLI model. Default: the runs' own.
    base: str | None = None
    # Passes over the pairs.
    epochs: Count = 2
    # The highest rate. It rises to this over a tenth of the steps, and then falls to 0.
    learning_rate: Annotated[float, Meta(gt=0)] = 3e-5
    # Pairs in a step.
    batch_size: Count = 8
    # The share of the layers that learn, from the top.
    trained_layers: Annotated[float, Meta(gt=0, le=1)] = 0.5
    # Of more answers, a random sample of this size is taken.
    most_answers: Count = 20_000
    # Another seed keeps another part back, and shuffles otherwise.
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    # The time between checkpoints, and so the most training that a preemption loses.
    checkpoint_s: Annotated[float, Meta(ge=0)] = 300
    start: tuple[str, ...] = ()  # the base's kind and its weights; filled in at submission
    gold: dict[str, Any] = {}  # where the records keep their labels, from the command's flags

    def __post_init__(self) -> None:
        if self.labels and self.teacher:
            raise SettingsError("There is one teacher: give either --labels or --from.")
