"""The files that an experiment reads. They travel with it, to workers and into its store."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from thetagrid.errors import InputError
from thetagrid.formats.source import Source

Value = TypeVar("Value")
_DERIVED = "derived:"


class Inputs:
    """Files by the name that the experiment gives them, read once from `folder` or taken from `files`.

    Python files are run only if `trusted`, which those from a store are not until the user says so.
    """

    def __init__(
        self, folder: Path | None = None, files: Mapping[str, bytes] | None = None, trusted: bool = True
    ) -> None:
        self.folder, self.trusted = folder, trusted
        self.files = dict(files or {})
        self._remembered: dict[Hashable, Any] = {}
        self._travelling: list[Hashable] = []

    def for_workers(self) -> "Inputs":
        copy = Inputs(None, self.files, self.trusted)
        copy._remembered = {key: self._remembered[key] for key in self._travelling}
        return copy

    def source(self, name: str) -> Source:
        if name not in self.files:
            if self.folder is None:
                raise InputError(f"{name}: this file is not among the experiment's inputs.")
            self.files[name] = Source.read(self.folder / Path(name).expanduser()).data
        return Source(name, self.files[name])

    def derived(self, name: str, make: Callable[[], bytes]) -> Source:
        """A file that is made once and then kept in the store. `name` identifies what it depends on."""
        if _DERIVED + name not in self.files:
            self.files[_DERIVED + name] = make()
        return self.source(_DERIVED + name)

    def adopt_derived(self, files: Mapping[str, bytes]) -> None:
        self.files.update({name: data for name, data in files.items() if name.startswith(_DERIVED)})

    def remember(self, key: Hashable, make: Callable[[], Value], travels: bool = False) -> Value:
        """Share what is read or built among the conditions that need it, and with workers if it `travels`."""
        if key not in self._remembered:
            self._remembered[key] = make()
            self._travelling += [key] * travels
        return self._remembered[key]
