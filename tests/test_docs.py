"""Run the examples of every page, in order, and follow its links."""

import re
import shlex
from pathlib import Path

import pytest
from scenes import write_fields

import vicinal
from vicinal.cli.main import build_parser, main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Python blocks, and the lines of shell blocks that run the command."""
    for language, text in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            yield text
        else:
            lines = text.replace("\\\n", " ").splitlines()
            yield from (shlex.split(line, comments=True)[1:] for line in lines if line.startswith("vicinal "))


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_fields(tmp_path)
    namespace = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), namespace)
        else:
            assert main(example) == 0, example


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*\.\w+)?(?:#([\w-]+))?\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def options(parser):
    for action in parser._actions:
        yield from (option for option in action.option_strings if option.startswith("--") and option != "--help")
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from options(command)


def test_the_reference_names_every_option_and_public_name():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    names = {*options(build_parser()), *vicinal.__all__}
    assert not [name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", reference)]
