"""Other NLI models, which read as the default judge does."""

from msgspec.structs import replace

from fr_hpc.validation.judges.nli import NLIJudge
from fr_hpc.validation.settings import NLI_MODELS, CheckSettings

MULTILINGUAL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"


class FastNLI(NLIJudge):
    """The model of the preset "fast". It reads all that the default does, to lead a cascade."""

    def __init__(self, name: str, settings: CheckSettings) -> None:
        model = settings.judge_models.get(name, NLI_MODELS["fast"])
        super().__init__(name, replace(settings, nli_model=model))


class Multilingual(NLIJudge):
    def __init__(self, name: str, settings: CheckSettings) -> None:
        model = settings.judge_models.get(name, MULTILINGUAL)
        # The calibration was fitted to another model, and to the words of English.
        super().__init__(name, replace(settings, nli_model=model, calibrate=False))
