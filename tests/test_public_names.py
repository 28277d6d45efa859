import subprocess
import sys

import pytest

import nncore


def test_each_public_name_exists():
    assert {"LanguageModel", "conformance", "lectures", "plots"} <= set(nncore.__all__)
    assert [name for name in nncore.__all__ if not hasattr(nncore, name)] == []


@pytest.mark.slow
def test_each_name_can_be_the_first_one_used():
    """A cycle among the imports would show for only some of them."""
    code = f"""
import sys
for name in {nncore.__all__}:
    getattr(__import__("nncore"), name)
    for module in [module for module in sys.modules if module.partition(".")[0] == "nncore"]:
        del sys.modules[module]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
