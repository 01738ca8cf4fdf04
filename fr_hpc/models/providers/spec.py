"""A provider as a job file names it. Only the name of its key's variable is ever stored."""

import os
import re
from importlib import import_module
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from fr_hpc.errors import SettingsError
from fr_hpc.models.providers.anthropic import AnthropicProvider
from fr_hpc.models.providers.base import Provider
from fr_hpc.models.providers.gemini import GeminiProvider
from fr_hpc.models.providers.ollama import OllamaProvider
from fr_hpc.models.providers.openai import OpenAIProvider
from fr_hpc.settings import Settings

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
        """A sync client, which keeps its connections whatever event loop calls it."""
        host = urlsplit(self.url or "").hostname
        is_local = host in ("localhost", "127.0.0.1", "::1") if host else self.kind == "ollama"
        http: dict[str, Any] = {"trust_env": not is_local}  # no proxy may catch a local call
        if self.kind == "ollama":
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            return import_module("ollama").Client(self.url, headers=headers, **http)
        key = key or "none"  # the SDKs insist on one
        if self.kind == "gemini":
            options = {"base_url": self.url, "client_args": http}
            return import_module("google.genai").Client(api_key=key, http_options=options)
        sdk = import_module(self.kind)
        client = sdk.OpenAI if self.kind == "openai" else sdk.Anthropic
        return client(api_key=key, base_url=self.url, http_client=sdk.DefaultHttpxClient(**http))
