"""Which fits of a study or comparison are kept, and which kept fits still hold."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from mixhub.harness.execution.fingerprint import Fingerprints, Unknowable

if TYPE_CHECKING:
    from mixhub.contract.registry import Registry
    from mixhub.harness.execution.cache import Cache, Record


class FinishedFits:
    """Fits in the cache, under a digest of what decides them. Those of a ``subject`` whose code
    cannot be known are not kept.

    A record also names the libraries that were installed, and any other method that its fit
    called. A library that has been added since cannot have had a part in it.
    """

    def __init__(self, cache: Cache, registry: Registry) -> None:
        self.cache, self.registry = cache, registry
        self._shared = [each.plugin for each in registry.providers.values() if each.affects_all]
        self._digests: dict[int, tuple[Any, str]] = {}  # Fits share most of their identity.
        self._unknown: set[str] = set()
        self._kept_versions = functools.cache(lambda key: list(cache.read(key)))

    def key(self, subject: str, methods: Iterable[str], *identity: Any) -> str | None:
        """Of fits by these ``methods``, which ``identity`` decides."""
        if self.cache.folder is not None and subject not in self._unknown:
            with self._unless_unknowable(subject):
                _ = self._versions
                parts = [self._digest(part) for part in (self._shared, *identity)]
                return _hashed([self._code(methods), parts])
        return None

    def read(self, key: str | None) -> Iterator[Record]:
        """The records whose libraries and code are still the same."""
        for record in self.cache.read(key) if key else ():
            with contextlib.suppress(Unknowable):
                kept = self._kept_versions(record["versions"])
                same_libraries = any(then.items() <= self._versions.items() for then in kept)
                if same_libraries and self._code(record["methods"]) == record["methods"]:
                    yield record

    def keep(self, subject: str, key: str | None, record: Record) -> None:
        """``record["methods"]`` names any others that the fit called."""
        if key and subject not in self._unknown:
            with self._unless_unknowable(subject):
                code = self._code(record["methods"])
                self._prints.require_unedited()
                self.cache.write(key, record | {"methods": code, "versions": self._versions_key})

    @functools.cached_property
    def _prints(self) -> Fingerprints:
        return Fingerprints(self.registry)

    @functools.cached_property
    def _versions(self) -> dict[str, str]:
        return self._prints.versions()

    @functools.cached_property
    def _versions_key(self) -> str:
        if not any(self.cache.read(key := _hashed(self._versions))):
            self.cache.write(key, self._versions)
        return key

    def _digest(self, part: Any) -> str:
        if id(part) not in self._digests:
            self._digests[id(part)] = part, self._prints.of(part)
        return self._digests[id(part)][1]

    def _code(self, methods: Iterable[str]) -> dict[str, str]:
        return {name: self._prints.of_method(name) for name in methods}

    @contextlib.contextmanager
    def _unless_unknowable(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Unknowable as reason:
            logging.getLogger("mixhub").warning("%s is not cached: %s.", subject, reason)
            self._unknown.add(subject)


def _hashed(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
