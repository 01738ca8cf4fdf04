"""The one client for chat and decision endpoints, be they hosted or started by a worker."""

import re

from fr_hpc.errors import SettingsError
from fr_hpc.models.client.dialects import Reply, Request, Token
from fr_hpc.models.client.faults import Client, Fault

__all__ = ["Client", "Fault", "Reply", "Request", "Token", "check_address"]


def check_address(url: str | None, key_env: str | None) -> None:
    """Both are saved in the run folder. No message repeats the value, which may be a secret."""
    if key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_env):
        raise SettingsError("`key_env` is the name of a variable, such as MY_KEY, not the key.")
    if url is not None and not re.fullmatch(r"https?://[^/@?\s:][^/@?\s]*(/[^?\s]*)?", url, re.I):
        raise SettingsError(
            "`url` should look like http://127.0.0.1:8000, with no password or query. Export a key "
            'in your shell and name its variable: key_env = "MY_KEY".'
        )
