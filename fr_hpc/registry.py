"""Schedulers, server kinds, judges and tasks, found by name through entry points."""

from functools import cache
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from fr_hpc.errors import SettingsError
from fr_hpc.settings import suggest

T = TypeVar("T")
_installed = cache(entry_points)


class Registry(Generic[T]):
    """The subclasses of `base` in one entry-point group.

    Only the one that is asked for is imported, so a broken plug-in spoils no other job.
    """

    def __init__(self, group: str, noun: str, base: type[T]) -> None:
        self._group, self._noun, self._base = group, noun, base

    def names(self) -> list[str]:
        return sorted(_installed().select(group=self._group).names)

    def load(self, name: str) -> type[T]:
        offers = {point.value: point for point in _installed().select(group=self._group, name=name)}
        if not offers:
            raise SettingsError(
                f"Unknown {self._noun} '{name}'. {suggest(name, self.names(), show_all=True)}"
            )
        what = f"The {self._noun} '{name}' ({' and '.join(offers)})"
        if len(offers) > 1:
            raise SettingsError(f"{what} comes from several packages. Uninstall all but one.")
        try:
            part = offers.popitem()[1].load()
        except (Exception, SystemExit) as error:  # importing a plug-in can raise anything
            raise SettingsError(
                f"{what} can't be loaded: {type(error).__name__}: {error}. Repair its package."
            ) from error
        if not (isinstance(part, type) and issubclass(part, self._base)):
            raise SettingsError(f"{what} must be a subclass of {self._base.__name__}.")
        return part
