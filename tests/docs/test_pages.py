"""The manual's examples run as written, those of its earlier version too, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.inputs import write_inputs

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EARLIER = Path(__file__).with_name("manual-6bf0834")
EARLIER_PAGES = sorted(EARLIER.glob("*.md"))
"""The examples of that commit's manual, which users' programs follow. Change one only with an upgrade step.

Left out are those that need a GPU or the reader's own backend, and those about nncore's kernels.
"""


def code_of(page, language):
    return "\n".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text()))


def python_of(page):
    return code_of(page, "python")


def commands_of(page):
    """The page's nncore commands, but for those that name a backend which may not be here."""
    lines = code_of(page, "sh").replace("\\\n", "").splitlines()
    if page in EARLIER_PAGES:
        return list(filter(None, lines))
    return [line for line in lines if line.startswith("nncore ") and "--backend" not in line]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def each_page_with(examples_of):
    pages = list(filter(examples_of, PAGES + EARLIER_PAGES))
    names = [f"earlier-{page.name}" if page in EARLIER_PAGES else page.name for page in pages]
    return pytest.mark.parametrize("page", pages, ids=names)


def test_no_earlier_example_has_gone_missing():
    assert sum(bool(python_of(page)) for page in EARLIER_PAGES) == 9
    assert sum(len(commands_of(page)) for page in EARLIER_PAGES) == 31


@pytest.mark.slow
@each_page_with(python_of)
def test_python_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text(python_of(page))
    result = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
@each_page_with(commands_of)
def test_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    write_inputs(tmp_path)
    for command in commands_of(page):
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command], cwd=tmp_path, capture_output=True, text=True, input=""
        )
        assert result.returncode == 0, f"{command}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


@pytest.mark.slow
def test_the_demo_prints_a_perplexity_and_sentences():
    shown = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py"], capture_output=True, text=True, check=True
    ).stdout
    assert 10 < float(re.search(r"Held-out perplexity: ([\d.]+)", shown)[1]) < 100
    assert len(shown.split("Generated sentences:\n")[1].splitlines()) == 5
