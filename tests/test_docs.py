"""Every example in the manual runs: a page's blocks in order, in an empty folder.

A block that is too slow for that is marked `py`, and not `python`.
"""

import re
import shlex
from pathlib import Path

import pytest

import tdjax
from tdjax.views.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Python blocks, and the tdjax commands in shell blocks."""
    for kind, code in re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
    ):
        if kind == "python":
            yield code
        else:
            lines = code.replace("\\\n", " ").splitlines()
            yield from (shlex.split(line, comments=True) for line in lines if line[:6] == "tdjax ")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), names)
        else:
            with pytest.raises(SystemExit) as stop:
                main(example[1:])
            assert stop.value.code == 0, example


def test_the_guide_s_script_for_a_paper_runs_on_a_small_case(tmp_path, monkeypatch):
    (script,) = re.findall(r"(?s)```py\n(.*?)```", (ROOT / "docs" / "guide.md").read_text("utf-8"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    (setting, work), names = script.rsplit("\n\n", 1), {}
    exec(setting, names)
    for name in ("models", "phi", "untuned"):
        names[name] = dict([*names[name].items()][-1:])
    exec(work, names | {"steps": 30, "deltas": [0.1, 0.01]})
    levels = tdjax.load("levels.nc").estimate.squeeze()
    assert 0 < levels[0] < levels[1]
    assert "ring" in Path("levels.tex").read_text("utf-8") and Path("levels.pdf").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def prose(file):
        return re.sub(r"(?s)```.*?```", "", file.read_text("utf-8"))

    def anchors(file):
        headings = re.findall(r"(?m)^#+ (.*)", prose(file))
        return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings}

    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        file = page.parent / target if target else page
        assert file.exists() and (not anchor or anchor in anchors(file)), f"{target}#{anchor}"


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in tdjax.__all__ if getattr(tdjax, name) and f"`{name}" not in page] == []
