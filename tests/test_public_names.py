import re
import subprocess
import sys
from pathlib import Path

import pytest

import nncore


def test_type_checkers_are_told_of_the_names_that_there_are():
    declared = re.findall(r"from (\S+) import (\w+) as", Path(nncore.__file__).read_text())
    assert sorted(name for _, name in declared) == sorted(nncore.__all__)
    for module, name in declared:
        assert getattr(nncore, name) is getattr(sys.modules[module], name)
    assert not hasattr(nncore, "Tenser")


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
