"""Finds plugins, and routes each hook to the plugin that owns the method."""

from __future__ import annotations

import functools
import inspect
import pickle
from importlib import metadata
from types import ModuleType
from typing import TYPE_CHECKING, Any

import attrs
import pluggy

from mixhub.contract import hookspecs, pickling
from mixhub.contract.designs import designs_taken
from mixhub.contract.errors import MixhubError, suggest
from mixhub.contract.specs import EVERY_OUTCOME, MethodSpec

if TYPE_CHECKING:
    from collections.abc import Iterable

    import pandas as pd


@attrs.frozen
class Provider:
    """A loaded plugin and where it came from."""

    name: str
    plugin: object
    specs: tuple[MethodSpec, ...]
    package: str = ""
    version: str = ""
    replaces: bool = False

    @property
    def module(self) -> str | None:
        """The name of its entry module, if it is an importable module."""
        name = getattr(self.plugin, "__name__", None)
        return None if name == "__main__" else name

    @property
    def affects_all(self) -> bool:
        """Whether it has a part in other plugins' results."""
        for name, hook in inspect.getmembers(self.plugin, lambda x: hasattr(x, "mixhub_impl")):
            mark = hook.mixhub_impl
            shared = (mark["specname"] or name) in ("mixhub_metrics", "mixhub_estimands")
            if shared or mark["wrapper"] or mark["hookwrapper"]:
                return True
        return False

    def __str__(self) -> str:
        return f"{self.name} ({self.package} {self.version})" if self.package else self.name


class LeftBehind(BaseException):
    """A copy of a registry was asked for a method whose plugin could not be pickled.

    It is no ``Exception``, lest a method that tolerates a failed learner carry on without it.
    """


class _Hooks:
    """A plugin's hooks alone: a module could not be sent to a worker, nor a namespace hashed."""

    def __init__(self, plugin: object) -> None:
        self.__name__ = plugin.__name__ if isinstance(plugin, ModuleType) else None
        vars(self).update(inspect.getmembers(plugin, lambda member: hasattr(member, "mixhub_impl")))


class Registry:
    """The installed plugins, and any registered by hand.

    ``failures`` maps each plugin that could not be loaded to the reason. Pickling a registry
    sends the hand-registered plugins along and finds the installed ones again. One that cannot
    be sent is missed only when a method of its own is asked for.
    """

    def __init__(self) -> None:
        self.providers: dict[str, Provider] = {}
        self.failures: dict[str, str] = {}
        self._left_behind: dict[str, str] = {}
        self._callers: dict[tuple[str, str], Any] = {}
        self._offers = self.offers()
        self._manager = pluggy.PluginManager("mixhub")
        self._manager.add_hookspecs(hookspecs)
        for point, package, version in _entry_points():
            key = f"{package}:{point.name}"
            try:
                self._add(key, Provider(point.name, point.load(), (), package, version))
            except (Exception, SystemExit) as error:
                self.failures[f"{point.name} ({package})"] = f"{type(error).__name__}: {error}"

    def __reduce__(self) -> tuple[Any, ...]:
        sent, left_behind = [], dict(self._left_behind)
        for provider in (each for each in self.providers.values() if not each.package):
            methods = [spec.name for spec in provider.specs]
            try:
                pickled = pickling.dumps((provider.plugin, provider.name, provider.replaces))
                sent.append((pickled, methods, provider.affects_all))
            except Exception as error:
                if provider.affects_all:
                    raise
                left_behind |= dict.fromkeys(methods, str(error))
        return _rebuild, (sent, left_behind)

    def register(self, plugin: object, name: str | None = None, *, replace: bool = False) -> None:
        """Add a plugin that is not installed: a module or an object with hook functions.

        ``replace=True`` supersedes a plugin of the same name and takes over its method names.
        """
        name = name or str(getattr(plugin, "__name__", type(plugin).__name__))
        if name in self.providers and not replace:
            raise MixhubError(f"A plugin named {name!r} is registered already. Pass replace=True.")
        if not isinstance(plugin, _Hooks):
            plugin = _Hooks(plugin)
        former = self.providers.get(name)
        if former:
            self.unregister(name)
        try:
            self._add(name, Provider(name, plugin, (), replaces=replace))
        except Exception as error:
            if former:
                self._add(name, former)
            raise MixhubError(f"The plugin {name!r} cannot be registered: {error}") from error

    def unregister(self, name: str) -> None:
        """Remove a plugin that was registered by hand."""
        if name not in self.providers:
            raise MixhubError(f"No plugin named {name!r} was registered.")
        self._manager.unregister(self.providers.pop(name).plugin)
        self._callers, self._offers = {}, self.offers()

    def _add(self, key: str, provider: Provider) -> None:
        self._manager.register(provider.plugin, key)
        try:
            self._manager.check_pending()
            declared = self._declared("mixhub_methods", provider.plugin, MethodSpec)
        except BaseException:
            self._manager.unregister(provider.plugin)
            raise
        specs = tuple(attrs.evolve(spec, family=spec.family or provider.name) for spec in declared)
        self.providers[key] = attrs.evolve(provider, specs=specs)
        self._callers, self._offers = {}, self.offers()

    def _declared(self, hook: str, plugin: object, record: type) -> list[Any]:
        implementations = getattr(self._manager.hook, hook).get_hookimpls()
        others = [each.plugin for each in implementations if each.plugin is not plugin]
        answers = self._manager.subset_hook_caller(hook, others)()
        declared = [item for items in answers for item in items]
        if not all(isinstance(item, record) for item in declared):
            raise TypeError(f"{hook} must return {record.__name__} records")
        return declared

    def collect(self, hook: str, record: type) -> list[tuple[Provider, Any]]:
        """What every plugin declares through a hook such as ``mixhub_scenarios``."""
        found: list[tuple[Provider, Any]] = []
        implementing = [each.plugin for each in getattr(self._manager.hook, hook).get_hookimpls()]
        for provider in self.providers.values():
            if not any(provider.plugin is each for each in implementing):
                continue
            try:
                declared = self._declared(hook, provider.plugin, record)
                found += [(provider, item) for item in declared]
            except Exception as error:
                self.failures[f"{provider}, {hook}"] = f"{type(error).__name__}: {error}"
        return found

    def named(self, hook: str, record: type, core: Iterable[Any]) -> dict[str, Any]:
        """``core``'s records and then every plugin's, by name. The first to take a name has it."""
        known = {item.name: item for item in core}
        for provider, item in self.collect(hook, record):
            if known.setdefault(item.name, item) is not item:
                self.failures[f"{provider}, {hook}"] = f"{item.name!r} is taken"
        return known

    def offers(self) -> dict[str, list[tuple[Provider, MethodSpec]]]:
        """Who offers each method name. More than one entry is a clash."""
        offers: dict[str, list[tuple[Provider, MethodSpec]]] = {}
        for provider in self.providers.values():
            for spec in provider.specs:
                earlier = [] if provider.replaces else offers.get(spec.name, [])
                offers[spec.name] = [*earlier, (provider, spec)]
        return dict(sorted(offers.items()))

    def specs(self) -> list[MethodSpec]:
        """Every method that can be asked for, by name."""
        return [offers[0][1] for offers in self.offers().values() if len(offers) == 1]

    def installed_packages(self, distribution: str | None = None) -> set[str]:
        """The top-level modules of core and of the installed plugins, or of one distribution's."""
        installed = (p for p in self.providers.values() if p.package)
        modules = (p.module for p in installed if distribution in (None, p.package))
        return {"mixhub", *(module.partition(".")[0] for module in modules if module)}

    def problems(self) -> dict[str, str]:
        """Plugins that failed to load and method names that clash, each with the reason."""
        clashes = {
            name: "offered by " + " and ".join(str(provider) for provider, _ in offers)
            for name, offers in self.offers().items()
            if len(offers) > 1
        }
        return self.failures | clashes

    def find(self, name: str) -> tuple[Provider, MethodSpec]:
        """The one provider of a method, and its spec."""
        if name in self._left_behind:
            raise LeftBehind(f"{name!r} could not be pickled ({self._left_behind[name]})")
        offers = self._offers
        if name not in offers:
            failed = "".join(f"\n{who} failed to load: {why}" for who, why in self.failures.items())
            raise MixhubError(f"There is no method {name!r}. {suggest(name, offers)}{failed}")
        if len(offers[name]) > 1:
            raise MixhubError(
                f"The method {name!r} is {self.problems()[name]}. Uninstall or rename one of them."
            )
        return offers[name][0]

    def spec(self, name: str) -> MethodSpec:
        return self.find(name)[1]

    def implements(self, method: str, hook: str) -> bool:
        """Whether the owner of ``method`` has this hook."""
        owner = self.find(method)[0].plugin
        return any(i.plugin is owner for i in getattr(self._manager.hook, hook).get_hookimpls())

    def call(self, hook: str, method: str, default: object, **arguments: Any) -> Any:
        """Call the owner of ``method``, or else the ``default`` plugin, inside any wrappers."""
        if (hook, method) not in self._callers:
            # Core's own hooks live in later layers, which bring them along when they call.
            if not self._manager.is_registered(default):
                self._manager.register(default)
            owner = self.find(method)[0].plugin
            implementations = getattr(self._manager.hook, hook).get_hookimpls()
            answering = [i.plugin for i in implementations if not (i.wrapper or i.hookwrapper)]
            chosen = owner if any(plugin is owner for plugin in answering) else default
            silent = [plugin for plugin in answering if plugin is not chosen]
            self._callers[hook, method] = self._manager.subset_hook_caller(hook, silent)
        answer = self._callers[hook, method](method=method, **arguments)
        if answer is None:
            raise MixhubError(
                f"The plugin {self.find(method)[0]} gave no answer to {hook} for {method!r}. "
                "It must implement that hook and return a result."
            )
        return answer

    def table(self) -> list[dict[str, Any]]:
        """One record per method, for listings."""
        return [
            {
                "method": spec.name,
                "family": spec.family,
                "outcomes": ", ".join(kind for kind in EVERY_OUTCOME if spec.fits(kind)),
                "designs": ", ".join(designs_taken(spec)),
                "capabilities": ", ".join(sorted(spec.capabilities)),
                "default": spec.default,
                "package": provider.package,
                "version": provider.version,
                "description": spec.description,
                "citation": spec.citation,
            }
            for offers in self.offers().values()
            for provider, spec in offers
        ]


@functools.cache
def _entry_points() -> list[tuple[metadata.EntryPoint, str, str]]:
    describe = functools.cache(lambda dist: (dist.name, dist.version))
    points = metadata.entry_points(group=hookspecs.ENTRY_POINT_GROUP)
    return [(point, *describe(point.dist)) for point in sorted(points, key=lambda p: p.name)]


def _rebuild(sent: list[tuple[bytes, list[str], bool]], left_behind: dict[str, str]) -> Registry:
    registry = Registry()
    registry._left_behind = left_behind
    for pickled, methods, affects_all in sent:
        try:
            plugin, name, replace = pickle.loads(pickled)
            registry.register(plugin, name, replace=replace)
        except Exception as error:
            if affects_all:
                raise
            left_behind |= dict.fromkeys(methods, str(error))
    return registry


@functools.cache
def default_registry() -> Registry:
    """The registry that every call uses unless it is given another."""
    return Registry()


def register(plugin: object, name: str | None = None, *, replace: bool = False) -> None:
    """Add a plugin from a notebook or script. It travels to parallel workers."""
    default_registry().register(plugin, name, replace=replace)


def methods() -> pd.DataFrame:
    """The methods on offer, indexed by name. ``attrs["problems"]`` lists broken plugins."""
    import pandas as pd

    table = pd.DataFrame(default_registry().table()).set_index("method")
    table.attrs["problems"] = default_registry().problems()
    return table
