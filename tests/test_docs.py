"""Every Python block of the manual runs. The blocks of one page share their names."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```python\b.*?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def blocks(page):
    """The page's code, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, found.start(1)) + textwrap.dedent(found[1])
        for found in BLOCK.finditer(text)
    ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    # A real module, so that the classes which a page defines can be pickled.
    module = ModuleType("page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    try:
        for code in blocks(page):
            exec(compile(code, page, "exec"), vars(module))
    finally:
        plt.close("all")


def test_blocks_are_found_with_their_line_numbers(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\nls\n```\n```python\na = 1\n```\n- item\n  ```python\n  b = 2\n  ```\n")
    assert blocks(page) == ["\n" * 4 + "a = 1\n", "\n" * 8 + "b = 2\n"]
