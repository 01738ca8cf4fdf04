"""LLMs behind one method. No SDK is imported here: each adapter is handed its client."""

from fr_hpc.errors import SettingsError
from fr_hpc.models.providers.anthropic import AnthropicProvider
from fr_hpc.models.providers.base import LLMProvider, PlainProvider, Provider
from fr_hpc.models.providers.gemini import GeminiProvider
from fr_hpc.models.providers.ollama import OllamaProvider
from fr_hpc.models.providers.openai import OpenAIProvider
from fr_hpc.models.providers.spec import ADAPTERS, ProviderSpec

__all__ = [
    "AnthropicProvider",
    "GeminiProvider",
    "LLMProvider",
    "OllamaProvider",
    "OpenAIProvider",
    "ProviderSpec",
    "as_provider",
]


def as_provider(llm: object, model: str | None = None) -> Provider:
    """Wrap an SDK's client, told by its module, or any `LLMProvider`."""
    if isinstance(llm, type):
        raise SettingsError(f"llm is the class {llm.__name__}. Pass an instance of it.")
    # A subclass that overrides `complete`, say to cache, must be called through it.
    if isinstance(llm, Provider) and type(llm).complete is Provider.complete:
        return llm
    if isinstance(llm, LLMProvider):
        return PlainProvider(llm, type(llm).__name__)
    for kind in type(llm).__mro__:
        for adapter in ADAPTERS.values():
            if f"{kind.__module__}.".startswith(f"{adapter.sdk}."):
                return adapter(llm, model)
    raise SettingsError(
        f"Can't use a {type(llm).__module__}.{type(llm).__qualname__} as llm. Pass an Anthropic, "
        "OpenAI, Google GenAI or Ollama client (sync or async), an LLMProvider (any object with "
        "`async complete(system, user) -> str`), or None for the embedded models."
    )
