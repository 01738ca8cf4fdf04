"""Public modules that have moved still import under the names that release 0.1.0 gave them."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "fr_hpc.runs.status": "fr_hpc.runs.control.status",
    "fr_hpc.validation.providers": "fr_hpc.models.providers",
    "fr_hpc.validation.providers.anthropic": "fr_hpc.models.providers.anthropic",
    "fr_hpc.validation.providers.base": "fr_hpc.models.providers.base",
    "fr_hpc.validation.providers.gemini": "fr_hpc.models.providers.gemini",
    "fr_hpc.validation.providers.ollama": "fr_hpc.models.providers.ollama",
    "fr_hpc.validation.providers.openai": "fr_hpc.models.providers.openai",
    "fr_hpc.validation.providers.spec": "fr_hpc.models.providers.spec",
}


class OldPaths:
    """An import hook that answers an old name with the module itself, so classes stay the same."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])
