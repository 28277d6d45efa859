"""What the key covers, and what kernels do in a new process with a cold or a warm cache."""

import enum
import math
import os
import platform
import subprocess
import sys
import textwrap
from types import ModuleType

import numba
import numpy as np
import pytest

from nncore_jit.cache import compile_ahead
from nncore_jit.declarations import Dependencies
from nncore_jit.host import kernel


def digest(source="lambda x: x + VALUE", value=1, **options):
    return Dependencies(kernel(**options)(eval(source, {"VALUE": value, "UNUSED": object()}))).digest()


def module_with(value):
    module = ModuleType("constants")
    module.inner, module.size = module, value
    return module


def test_the_key_ignores_layout_and_what_is_not_read():
    assert digest() == digest("\n\nlambda x: (x  +  VALUE)")


@pytest.mark.parametrize(
    "change", [{"source": "lambda x: x - VALUE"}, {"value": 1.0}, {"value": True}, {"reorder": True}]
)
def test_the_key_covers_code_and_options(change):
    assert digest(**change) != digest()


@pytest.mark.parametrize(
    "make",
    [
        lambda n: (0, np.where(np.arange(5000) == 2500, n, 0)),
        lambda n: (np.float32, np.float64)[n],
        lambda n: (math.sin, math.cos)[n],
        lambda n: enum.Enum("Kind", {"size": n}),
        lambda n: kernel(lambda: n),
        lambda n: enum.Enum("Kind", {"size": n}).size,
        lambda n: slice(n),
        lambda n: numba.njit(lambda: n),
        lambda n: numba.njit(lambda x=n: x),
        lambda n: numba.njit(lambda: 0, fastmath=bool(n)),
        lambda n: numba.njit((lambda a, b: a, lambda b, a: b)[n]),
        lambda n: numba.vectorize(lambda x: n),
        lambda n: numba.extending.register_jitable(lambda: n),
        module_with,
    ],
)
def test_the_key_covers_every_kind_of_global(make):
    first, again, other = (digest("lambda: VALUE.inner.size", make(n)) for n in (0, 0, 1))
    assert first == again != other


def test_a_constant_that_changes_in_a_process_reaches_a_callee_compiled_before(tmp_path, monkeypatch):
    """As when a notebook's cell is run again."""
    monkeypatch.setenv("NNCORE_CACHE_DIR", str(tmp_path))
    constants = module_with(2)
    scaled = kernel(lambda x: x * constants.size)
    assert kernel(lambda x: scaled(x) + 1)(10) == 21
    constants.size = 3
    assert kernel(lambda x: scaled(x) + 1)(10) == 31


def test_compiling_ahead_is_done_once_for_each_key_if_it_succeeds(tmp_path, monkeypatch):
    monkeypatch.setenv("NNCORE_CACHE_DIR", str(tmp_path))
    calls = []
    with pytest.raises(ZeroDivisionError):
        compile_ahead("a", lambda: 1 / 0)
    for key in "aab":
        compile_ahead(key, lambda key=key: calls.append(key))
    assert calls == ["a", "b"]


@pytest.fixture
def python(tmp_path):
    """Run a script in a new interpreter, with the test's own cache. Settings go to its environment."""

    def run(script, **settings):
        environment = os.environ | {"NNCORE_CACHE_DIR": str(tmp_path / "cache"), **settings}
        command = [sys.executable, "-c", textwrap.dedent(script)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    return run


def test_errors_are_the_same_from_a_warm_cache(python):
    script = """
        import sys
        from nncore_jit.host import kernel

        @kernel
        def check(text, index):
            if index < 0:
                raise ValueError("negative")
            return text[index]

        bound = check.bind(b"a", 0)
        for function, *arguments in [(check, b"a", -1), (bound, -1), (bound,), (bound, "0"), (bound, 1)]:
            try:
                function(*arguments)
            except Exception as error:
                print(type(error).__name__, *error.args * isinstance(error, ValueError))
        print("numba" in sys.modules)
    """
    errors = "ValueError negative\n" * 2 + "TypeError\n" * 2 + "IndexError\n"
    assert python(script, NUMBA_BOUNDSCHECK="1").stdout == errors + "True\n"
    assert python(script, NUMBA_BOUNDSCHECK="1").stdout == errors + "False\n"


def test_a_script_catches_its_own_exception_from_a_warm_cache(python):
    script = """
        from nncore_jit.host import kernel

        class Refused(Exception):
            pass

        @kernel
        def refuse():
            raise Refused("no")

        try:
            refuse()
        except Refused as error:
            print(error)
    """
    assert [python(script).stdout for _ in range(2)] == ["no\n"] * 2


def test_numbas_settings_are_left_to_the_users_own_code(python):
    script = """
        import numpy as np, nncore, numba
        model = nncore.CountModel.estimate(["the cat sat", "a dog ran"] * 9)
        print(model.log_prob("the dog sat"), nncore.get_backend("numba").softmax(np.ones((1, 2))))
        print(numba.config.DISABLE_JIT)
    """
    disabled = python(script, NUMBA_DISABLE_JIT="1", NUMBA_DEBUGINFO="1", NUMBA_DEBUG_JIT="1")
    usual = python(script)
    assert disabled.stdout.count("\n") == 2, disabled.stderr
    assert disabled.stdout.endswith("[[0.5 0.5]]\n1\n"), disabled.stderr
    assert (usual.stdout, usual.stderr) == (disabled.stdout[:-2] + "0\n", "")


@pytest.mark.skipif(platform.system() != "Linux", reason="it uses Linux's prctl")
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_without_executable_memory_a_command_says_so_and_a_net_runs_on_numpy(python, tmp_path, backend):
    (tmp_path / "text.txt").write_text("the cat sat\n" * 20)
    done = python(f"""
        import ctypes, os, sys, nncore.cli
        PR_SET_MDWE = 65
        if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (1, 0, 0, 0))):
            sys.exit(77)
        with nncore.use_backend("numpy"):
            print(nncore.nn.Dense(3, 2, seed=0)([[1.0, 2, 3]]).shape)
        os.chdir({str(tmp_path)!r})
        sys.exit(nncore.cli.main("lm train text.txt -o model.nnc --quiet --backend {backend}".split()))
    """)
    if done.returncode == 77:
        pytest.skip("this kernel cannot forbid executable memory")
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "(1, 2)\n")
    assert "a security policy forbids executable memory" in line
