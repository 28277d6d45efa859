"""Finds backends through pluggy, and says which one is in force."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from itertools import chain

import pluggy

from nncore_spec import SPEC_VERSION, Backend, BackendAbsentError, BackendInfo, BackendUnavailableError
from nncore_spec import plugin as hooks

ENVIRONMENT_VARIABLE = "NNCORE_BACKEND"


@dataclass(frozen=True)
class BackendStatus:
    """Whether a backend runs here. `detail` is its device if it does, and the cause if it does not."""

    name: str
    available: bool
    detail: str


class Registry:
    """The backends that a set of plugins offers. Each is built once, when it is first asked for."""

    def __init__(self, plugins: dict[str, Callable[[], object]]) -> None:
        """`plugins` maps each plugin's name to a function that imports it."""
        self._offers: dict[str, BackendInfo] = {}
        self._faults: dict[str, str] = {}
        self._built: dict[str, Backend] = {}
        self._lock = threading.RLock()
        for name, load in plugins.items():
            try:
                self._add(name, load())
            except (Exception, SystemExit) as error:  # A broken plugin must not take the others down.
                self._faults[name] = f"the plugin failed to load: {type(error).__name__}: {error}"

    def get(self, name: str) -> Backend:
        """The backend of that name, or the best one that is present for `auto`."""
        if name not in self._built:
            with self._lock:
                if name not in self._built:
                    self._built[name] = self._choose() if name == "auto" else self._build(name)
        return self._built[name]

    def statuses(self) -> list[BackendStatus]:
        """Try every backend, and list the plugins that are broken too."""
        found = []
        for name in self._offers:
            try:
                found.append(BackendStatus(name, True, self.get(name).device))
            except BackendUnavailableError as error:
                found.append(BackendStatus(name, False, str(error)))
        return found + [BackendStatus(name, False, fault) for name, fault in self._faults.items()]

    def _add(self, plugin_name: str, plugin: object) -> None:
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        manager.register(plugin, plugin_name)
        manager.check_pending()  # pluggy lets a misspelt hook pass unless it is asked.
        if not manager.hook.nncore_backends.get_hookimpls():
            raise TypeError("it has no nncore_backends function marked with @hookimpl")
        answers = manager.hook.nncore_backends()  # An answer of None is left out.
        if not answers or not all(map(_is_list_of_offers, answers)):
            raise TypeError("its nncore_backends must return a list of BackendInfo")
        for offer in chain.from_iterable(answers):
            if offer.name in self._offers or offer.name == "auto":
                self._faults[plugin_name] = f"the plugin reuses the backend name {offer.name!r}"
            else:
                self._offers[offer.name] = offer

    def _choose(self) -> Backend:
        for offer in sorted(self._offers.values(), key=lambda offer: -offer.auto_priority):
            if offer.auto_priority > 0:
                try:
                    return self.get(offer.name)
                except BackendAbsentError:
                    continue
        raise BackendUnavailableError("no backend can be chosen automatically; see `nncore backends`")

    def _build(self, name: str) -> Backend:
        if name not in self._offers:
            known = ", ".join(["auto", *self._offers])
            cause = self._faults.get(name, f"there is no such backend; choose from {known}")
            if self._faults and name not in self._faults:  # A plugin need not be named as its backends are.
                cause += f", or see `nncore backends` for the fault in the plugin {', '.join(self._faults)}"
            raise BackendUnavailableError(f"backend {name!r}: {cause}")
        offer = self._offers[name]
        if offer.spec_version != SPEC_VERSION:
            raise BackendUnavailableError(
                f"backend {name!r} was written for version {offer.spec_version} of the op specification, "
                f"and this is version {SPEC_VERSION}; upgrade whichever of the two is older"
            )
        try:
            backend = offer.build()
        except BackendUnavailableError as error:
            raise type(error)(f"backend {name!r}: {error}") from error
        except (Exception, SystemExit) as error:
            raise BackendUnavailableError(f"backend {name!r}: {type(error).__name__}: {error}") from error
        if not isinstance(backend, Backend):
            raise BackendUnavailableError(f"backend {name!r}: its plugin built {backend!r}, not a Backend")
        if (own := getattr(backend, "name", None)) != name:
            raise BackendUnavailableError(f"backend {name!r}: its class calls itself {own!r}; set its `name`")
        return backend


def _is_list_of_offers(answer: object) -> bool:
    return isinstance(answer, Sequence) and all(isinstance(offer, BackendInfo) for offer in answer)


@cache
def installed() -> Registry:
    """The registry of installed plugins. The built-in one loads first, so that it keeps its names."""
    points = sorted(entry_points(group=hooks.PROJECT), key=lambda point: point.module != "nncore_backends")
    plugins: dict[str, Callable[[], object]] = {}
    for point in points:
        plugins[point.value if point.name in plugins else point.name] = point.load
    return Registry(plugins)


_scoped: ContextVar[Backend | None] = ContextVar("backend", default=None)


def get_backend(backend: str | Backend | None = None) -> Backend:
    """The backend given, else that of the innermost `use_backend`, else NNCORE_BACKEND's, else `auto`."""
    chosen = backend or _scoped.get() or os.environ.get(ENVIRONMENT_VARIABLE, "").strip() or "auto"
    if isinstance(chosen, str):
        return installed().get(chosen)
    if not isinstance(chosen, Backend):
        raise TypeError(f"a backend is given by its name or as an instance of Backend, not as {chosen!r}")
    return chosen


@contextmanager
def use_backend(backend: str | Backend | None) -> Iterator[Backend]:
    """Make tensors and models on this backend inside the block, in this thread only.

    >>> with use_backend("numpy"):
    ...     get_backend().name
    'numpy'
    """
    chosen = get_backend(backend)
    token = _scoped.set(chosen)
    try:
        yield chosen
    finally:
        _scoped.reset(token)
