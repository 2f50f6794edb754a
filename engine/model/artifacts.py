"""Expensive derived values that are cached between processes. The store supplies the files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self


class ArtifactBackend(Protocol):
    """Stores at most one value for each name."""

    def load[Value](self, name: str, key: bytes, value_type: type[Value]) -> Value | None:
        """Return the value of `name` if it is intact and was saved with `key`, or else None."""

    def save(self, name: str, key: bytes, value: object) -> None:
        """Store `value` in the background. The caller must not modify it afterwards."""

    def contains(self, name: str, key: bytes) -> bool:
        """Return whether this process has loaded or saved `name` with `key` most recently."""


@dataclass
class ArtifactCache:
    """The backend of a project. It is None in memory, and while the project is being created."""

    backend: ArtifactBackend | None = None


@dataclass(frozen=True)
class ArtifactScope:
    """The artifacts that share a prefix of their names and keys. By default, none is stored."""

    cache: ArtifactCache | None = None
    name: str = ""
    key: bytes = b""
    """It must identify all inputs of the value, other than the stored points."""

    def create_child(self, name: str, key: bytes = b"") -> Self:
        """Return the scope of a value that also depends on `key`."""
        return type(self)(self.cache, f"{self.name}-{name}", self.key + key)

    def load[Value](self, value_type: type[Value]) -> Value | None:
        """Return the stored value as `value_type`, or None if it is missing, stale or damaged."""
        backend = self._backend
        return backend.load(self.name, self.key, value_type) if backend else None

    def save(self, create_value: Callable[[], object]) -> None:
        """Store the result of `create_value`, which is called only if there is a backend."""
        if backend := self._backend:
            backend.save(self.name, self.key, create_value())

    def load_or_compute[Value](
        self, value_type: type[Value], compute: Callable[[], Value]
    ) -> Value:
        """Return the stored value, or else store and return the immutable result of `compute`."""
        value = self.load(value_type)
        if value is None:
            value = compute()
            self.save(lambda: value)
        return value

    def save_if_missing(self, value: object) -> None:
        """Store the immutable `value`, unless it is known to be stored."""
        if (backend := self._backend) and not backend.contains(self.name, self.key):
            backend.save(self.name, self.key, value)

    @property
    def _backend(self) -> ArtifactBackend | None:
        return self.cache.backend if self.cache else None
