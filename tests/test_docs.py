"""Everything that a reader can copy is run: the pages' Python blocks, and the examples."""

import inspect
import re
import runpy
import sys
from pathlib import Path

import matplotlib
import pytest

import tinygrad_edu as tg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
MODULES = ["nn", "optim", "data", "metrics", "decision", "verify", "viz", "testing", "estimators"]


def blocks(page):
    """Each block with as many blank lines before it as the page has, for true line numbers."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


@pytest.fixture
def new_folder(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p)], ids=lambda page: page.name)
def test_a_page_runs(page, new_folder):
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, str(page), "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_s_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs(example, new_folder, monkeypatch, capsys):
    folder = [str(new_folder)] if example.name == "make_pictures.py" else []
    monkeypatch.setattr(sys, "argv", [str(example), *folder])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


def public_members(owner):
    names = getattr(owner, "__all__", None) or [n for n in dir(owner) if not n.startswith("_")]
    members = {name: inspect.getattr_static(owner, name, None) for name in names}
    if inspect.ismodule(owner):
        members = {name: getattr(owner, name) for name in names}
    for name, member in members.items():
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if callable(function) and getattr(function, "__module__", "").startswith("tinygrad_edu"):
            yield name, function


@pytest.mark.parametrize("module", ["", *MODULES])
def test_public_names_have_docstrings(module):
    missing = []
    for name, member in public_members(getattr(tg, module, tg)):
        methods = dict(public_members(member)) if inspect.isclass(member) else {}
        missing += [] if inspect.getdoc(member) else [name]
        missing += [f"{name}.{key}" for key in methods if not inspect.getdoc(getattr(member, key))]
    assert missing == []
