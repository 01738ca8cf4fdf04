"""A provider as a job file names it. Only the name of its key's variable is ever stored."""

import os
import re
from typing import Annotated, Any, Literal

from msgspec import Meta

from fr_hpc.errors import SettingsError
from fr_hpc.settings import Settings
from fr_hpc.validation.providers.anthropic import AnthropicProvider
from fr_hpc.validation.providers.base import Provider
from fr_hpc.validation.providers.gemini import GeminiProvider
from fr_hpc.validation.providers.ollama import OllamaProvider
from fr_hpc.validation.providers.openai import OpenAIProvider

_ADAPTERS: dict[str, type[Provider]] = {
    "anthropic": AnthropicProvider,
    "openai": OpenAIProvider,
    "gemini": GeminiProvider,
    "ollama": OllamaProvider,
}
_KEY_VARIABLES = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "gemini": "GEMINI_API_KEY",
}


class ProviderSpec(Settings, frozen=True):
    """A `[factcheck.providers.NAME]` table."""

    kind: Literal["anthropic", "openai", "gemini", "ollama"]
    model: str | None = None
    url: str | None = None
    key_env: str | None = None
    concurrency: Annotated[int, Meta(ge=1)] | None = None
    timeout_s: Annotated[float, Meta(gt=0)] | None = None
    retries: Annotated[int, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if not (self.model or _ADAPTERS[self.kind].default_model):
            raise ValueError(f"a provider of kind '{self.kind}' needs a model")
        # Neither message repeats the value, which may be a secret.
        if self.key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.key_env):
            raise ValueError(
                "key_env is the name of an environment variable, in capitals, not the key itself"
            )
        if self.url is not None and not re.fullmatch(r"https?://[^/@?\s]+(/[^?\s]*)?", self.url):
            raise ValueError(
                "url must be like https://host/path, with no password or query in it; "
                "give a key through key_env"
            )

    def identity(self) -> dict[str, str | None]:
        """What changes the answers."""
        model = self.model or _ADAPTERS[self.kind].default_model
        return {"kind": self.kind, "model": model, "url": self.url}

    def key(self) -> str | None:
        """The key, from the environment. A `url` of the user's own may need none."""
        variable = self.key_env or _KEY_VARIABLES.get(self.kind)
        key = os.environ.get(variable, "").strip() if variable else None
        if not key and variable and (self.key_env or not self.url):
            raise SettingsError(f"The {self.kind} provider needs its API key: export {variable}.")
        return key or None

    def connect(self) -> Provider:
        limits: dict[str, Any] = {
            name: value
            for name in ("concurrency", "timeout_s", "retries")
            if (value := getattr(self, name)) is not None
        }
        try:
            client = self._client(self.key())
        except ImportError as error:
            raise SettingsError(
                f"The {self.kind} provider needs its SDK: pip install 'frhpc[{self.kind}]'."
            ) from error
        return _ADAPTERS[self.kind](client, self.model, **limits)

    def _client(self, key: str | None) -> Any:
        # Sync clients, which keep their connections whatever event loop calls them.
        match self.kind:
            case "anthropic":
                from anthropic import Anthropic

                return Anthropic(api_key=key or "none", base_url=self.url)
            case "openai":
                from openai import OpenAI

                return OpenAI(api_key=key or "none", base_url=self.url)
            case "gemini":
                from google.genai import Client

                return Client(api_key=key or "none", http_options={"base_url": self.url})
            case "ollama":
                from ollama import Client as Ollama

                return Ollama(self.url, headers={"Authorization": f"Bearer {key}"} if key else {})
