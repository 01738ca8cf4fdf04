"""Servers that frhpc knows nothing about: any program, or one that is running already."""

from fr_hpc.errors import SettingsError
from fr_hpc.servers.kinds import KINDS, ServerKind


class Command(ServerKind):
    own_keys = ("command",)

    def check(self) -> None:
        spec = self.spec
        has_port = any("{port}" in word for word in [*spec.words, *spec.variable_texts.values()])
        if not (spec.url or (spec.command and has_port)):
            raise SettingsError('needs `command`, with its port: ["prog", "--port", "{port}"].')


class Running(ServerKind):
    def check(self) -> None:
        if not self.spec.url:
            raise SettingsError(f"needs `kind` ({', '.join(KINDS.names())}) or a running `url`.")
