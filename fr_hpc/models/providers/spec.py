"""A provider as a job file names it. Only the name of its key's variable is ever stored."""

import os
from functools import partial
from importlib import import_module
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from fr_hpc.errors import SettingsError
from fr_hpc.models.client import check_address
from fr_hpc.models.providers.anthropic import AnthropicProvider
from fr_hpc.models.providers.base import Provider
from fr_hpc.models.providers.gemini import GeminiProvider
from fr_hpc.models.providers.ollama import OllamaProvider
from fr_hpc.models.providers.openai import OpenAIProvider
from fr_hpc.settings import Settings

ADAPTERS: dict[str, type[Provider]] = {
    "anthropic": AnthropicProvider,
    "openai": OpenAIProvider,
    "gemini": GeminiProvider,
    "ollama": OllamaProvider,
}


class ProviderSpec(Settings, frozen=True):
    """A `[factcheck.providers.NAME]` table."""

    # Whose API it speaks.
    kind: Literal["anthropic", "openai", "gemini", "ollama"]
    # The maker's name for it. Ollama needs one. Default: by `kind`.
    model: str | None = None
    # A compatible endpoint, or a gateway. Default: the maker's own.
    url: str | None = None
    # The variable that holds its key. Default: the maker's usual one, for the maker alone.
    key_env: str | None = None
    # The most requests in flight. Default: 64; Ollama 4.
    concurrency: Annotated[int, Meta(ge=1)] | None = None
    # The deadline of one attempt. Default: 120; Ollama 600.
    timeout_s: Annotated[float, Meta(gt=0)] | None = None
    # Further attempts after a timeout, a lost connection, 429 or 5xx. Default: 4.
    retries: Annotated[int, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if not (self.model or ADAPTERS[self.kind].default_model):
            raise ValueError(f"a provider of kind '{self.kind}' needs a model")
        check_address(self.url, self.key_env)

    def identity(self) -> dict[str, str | None]:
        """What changes the answers."""
        model = self.model or ADAPTERS[self.kind].default_model
        return {"kind": self.kind, "model": model, "url": self.url}

    def key(self) -> str | None:
        """The key, from the environment. Only the maker gets the usual one without `key_env`."""
        address = self.url or (os.environ.get("OLLAMA_HOST") if self.kind == "ollama" else None)
        adapter, url = ADAPTERS[self.kind], urlsplit(address or "")
        is_maker = (url.scheme, url.hostname) == ("https", adapter.maker_host)
        is_elsewhere = (self.url or adapter.is_local) and not is_maker
        if is_elsewhere and not self.key_env:
            return None
        variable = self.key_env or adapter.key_variable
        if not (key := os.environ.get(variable, "").strip()):
            raise SettingsError(f"The {self.kind} provider needs its API key: export {variable}.")
        return key

    def connect(self) -> Provider:
        limits = {name: getattr(self, name) for name in ("concurrency", "timeout_s", "retries")}
        adapter = ADAPTERS[self.kind]
        try:
            sdk = import_module(adapter.sdk)
        except ImportError as error:
            raise SettingsError(
                f"The {self.kind} provider needs its SDK: pip install 'frhpc[{self.kind}]'."
            ) from error
        # No proxy may catch a local call.
        host, key = urlsplit(self.url or "").hostname, self.key()
        is_local = host in ("localhost", "127.0.0.1", "::1") if host else adapter.is_local
        hooks = {"request": [partial(_send_only, key)]} if self.url or adapter.is_local else {}
        client = adapter.open_client(sdk, self.url, key, trust_env=not is_local, event_hooks=hooks)
        provider = adapter(client, self.model, **limits)
        provider.given_url = self.url or ""
        return provider


def _send_only(key: str | None, request: Any) -> None:
    """The SDKs add keys that they find in the environment themselves, wherever a request goes."""
    for name in ("authorization", "x-api-key", "x-goog-api-key", "api-key"):
        if request.headers.get(name, "").removeprefix("Bearer ") != (key or "none"):
            request.headers.pop(name, None)
