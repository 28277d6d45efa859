from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import nncore_backends
from nncore import get_backend, use_backend
from nncore.registry import Registry
from nncore_backends.numpy.backend import ArrayBackend
from nncore_spec import (
    SPEC_VERSION,
    Backend,
    BackendAbsentError,
    BackendInfo,
    BackendUnavailableError,
    hookimpl,
)


def plugin(*offers):
    return lambda: SimpleNamespace(nncore_backends=hookimpl(lambda: offers))


def offer(name, build=ArrayBackend, priority=0):
    return BackendInfo(name, SPEC_VERSION, build, priority)


def raising(error):
    def fail():
        raise error

    return fail


class WithoutPrimitives(Backend):
    name = "odd"


@pytest.mark.parametrize(
    ("load", "cause"),
    [
        (raising(ImportError("No module named 'gone'")), "ImportError: No module named 'gone'"),
        (raising(SystemExit("no licence")), "SystemExit: no licence"),
        (SimpleNamespace, "no nncore_backends function"),
        (lambda: SimpleNamespace(nncore_backend=hookimpl(lambda: None)), "unknown hook 'nncore_backend'"),
        (lambda: SimpleNamespace(nncore_backends=hookimpl(lambda: None)), "a list of BackendInfo"),
        (lambda: SimpleNamespace(nncore_backends=hookimpl(lambda: offer("odd"))), "a list of BackendInfo"),
        (plugin("odd"), "a list of BackendInfo"),
        (plugin(BackendInfo("odd", 99, ArrayBackend)), "version 99"),
        (plugin(offer("odd", WithoutPrimitives)), "abstract methods .*matmul"),
        (plugin(offer("odd", raising(OSError("libfast.so is missing")))), "libfast.so is missing"),
        (plugin(offer("odd", lambda: None)), "not a Backend"),
        (plugin(offer("odd")), "calls itself 'numpy'"),
        (plugin(offer("numpy", raising(AssertionError))), "reuses the backend name 'numpy'"),
        (plugin(offer("auto")), "reuses the backend name 'auto'"),
    ],
)
def test_a_broken_plugin_is_reported_and_the_others_keep_working(load, cause):
    registry = Registry(
        {"first": plugin(offer("numpy")), "odd": load, "last": plugin(offer("last", named("last")))}
    )
    with pytest.raises(BackendUnavailableError, match=cause):
        registry.get("odd")
    assert {status.name: status.available for status in registry.statuses()} == {
        "numpy": True,
        "odd": False,
        "last": True,
    }


def named(name):
    return type("Named", (ArrayBackend,), {"name": name})


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(BackendUnavailableError, match="choose from auto, reference, numpy, numba, cupy"):
        Registry({"builtin": lambda: nncore_backends}).get("nmupy")


def test_an_unknown_name_points_to_the_broken_plugins():
    with pytest.raises(BackendUnavailableError, match="the fault in the plugin acme"):
        Registry({"acme": raising(ImportError())}).get("acme-tpu")


def test_a_class_is_not_taken_for_a_backend():
    with pytest.raises(TypeError, match="instance of Backend"):
        get_backend(ArrayBackend)


def test_a_backend_is_built_when_it_is_first_asked_for_and_only_once():
    built = []

    def build():
        built.append(ArrayBackend())
        return built[-1]

    registry = Registry({"one": plugin(offer("numpy", build))})
    assert built == []
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(registry.get, ["numpy"] * 8)) == set(built)
    assert len(built) == 1


def test_auto_passes_over_an_absent_backend_but_not_a_broken_one():
    def registry(error):
        return Registry({"one": plugin(offer("numpy", priority=1), offer("gpu", raising(error), priority=2))})

    assert registry(BackendAbsentError("no device")).get("auto").name == "numpy"
    with pytest.raises(BackendUnavailableError, match="the driver is too old"):
        registry(RuntimeError("the driver is too old")).get("auto")


def test_a_working_gpu_is_used_only_when_it_is_named(monkeypatch):
    gpu = type("Gpu", (ArrayBackend,), {"name": "cupy"})()
    monkeypatch.setattr("nncore_backends.cupy.build", lambda: gpu)
    registry = Registry({"builtin": lambda: nncore_backends})
    assert registry.get("cupy") is gpu
    assert registry.get("auto").name == "numba"


def test_the_order_of_choice(monkeypatch):
    monkeypatch.setenv("NNCORE_BACKEND", "reference")
    assert get_backend().name == "reference"
    with use_backend("numpy"):
        assert get_backend().name == "numpy"
        assert get_backend("reference").name == "reference"
    assert get_backend().name == "reference"


def test_a_scope_belongs_to_its_thread_and_ends_on_an_error(monkeypatch):
    monkeypatch.setenv("NNCORE_BACKEND", "reference")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(get_backend).result()
        with use_backend("numpy"):
            assert pool.submit(get_backend).result().name == "reference"
    with pytest.raises(ZeroDivisionError), use_backend("numpy"):
        raise ZeroDivisionError
    assert get_backend().name == "reference"
