import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jaxcollapse as jc
from jaxcollapse.cli import main

pytestmark = pytest.mark.any_jax

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(example, str(page), "exec"), names)
    for command in re.findall(r"^jaxcollapse (.*)$", text, re.MULTILINE):
        assert main(shlex.split(command)) == 0
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists()
    plt.close("all")


def test_the_reference_names_everything_public():
    named = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text(encoding="utf-8")))
    for module in jc, jc.exact, jc.weightings, jc.noises, jc.schedules, jc.problems, jc.learners:
        assert set(module.__all__) <= named
