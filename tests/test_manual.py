"""The manual's links, commands and signatures, checked against the files and the code."""

import inspect
import re
from functools import reduce
from pathlib import Path

import pytest
import typer

import crossview
from crossview.cli import app
from crossview.runtime import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text("utf-8")


def commands_under(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_under(command, f"{name} ")
        else:
            yield prefix + name, {option for one in command.params for option in one.opts + one.secondary_opts}


#: Each command's options.
COMMANDS = dict(commands_under(typer.main.get_command(app)))


def code_in(text):
    """Each line of a shell block, and each span of inline code."""
    shell = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).splitlines()
    return [line.partition(" # ")[0] for line in shell] + re.findall(r"`([^`]+)`", without_blocks(text))


def without_blocks(text):
    return re.sub(r"```.*?```", "", text, flags=re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", without_blocks(page.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(source, link):
    name, _, anchor = link.partition("#")
    target = source.parent / name if name else source
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8"))
    assert [link for link in links if not resolves(page, link)] == []


def test_the_readme_leads_to_every_page_and_every_picture_is_shown():
    texts = [page.read_text("utf-8") for page in PAGES]
    for file in (ROOT / "docs").iterdir():
        assert f"{file.name})" in (texts[0] if file.suffix == ".md" else "".join(texts))


def test_pages_that_the_code_names_exist():
    files = [file for folder in ("src", "tests", "benchmarks") for file in (ROOT / folder).rglob("*.py")]
    named = {link for file in files for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text("utf-8"))}
    assert len(named) > 3
    assert [link for link in named if not resolves(ROOT / "README.md", link)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_options_and_files_exist(page):
    for code in code_in(page.read_text("utf-8")):
        typed, options = code.removeprefix("crossview ") + " ", set(re.findall(r"(?<![\w-])--[a-z-]+", code))
        if name := next((name for name in COMMANDS if typed.startswith(f"{name} ")), None):
            assert options <= COMMANDS[name], code
        elif code.startswith("crossview "):
            assert "..." in code, code
        elif code.startswith("--"):
            assert options <= set().union({"--help"}, *COMMANDS.values()), code
        elif re.match(r"[\w/]+\.py\b", code):
            folders = (".", "benchmarks", "src/crossview", "src/crossview/data/readers")
            assert any((ROOT / folder / code.split()[0]).exists() for folder in folders), code


def test_the_reference_has_every_command_method_and_public_name():
    names = [*COMMANDS, *registry.PRESETS, *registry.FEATURES, *registry.LEARNERS, *crossview.__all__]
    assert [name for name in names if not re.search(f"`{name}[`( .]", REFERENCE)] == []


def test_the_references_signatures_are_the_codes():
    calls = re.findall(r"`([\w.]+)\(([^)]*)\)`", REFERENCE.partition("## Python")[2])
    assert len(calls) > 80
    for name, listed in calls:
        path = f"Gallery{name}" if name.startswith(".") else name
        signature = inspect.signature(reduce(getattr, path.split("."), crossview))
        parameters = [one for one in signature.parameters.values() if one.name != "self"]
        positional, keywords = (re.findall(r"\w+", part) for part in listed.partition("*")[::2])
        assert positional == [one.name for one in parameters[: len(positional)]], name
        assert set(keywords) <= set(signature.parameters), name
        signature.replace(parameters=parameters).bind(*positional, **dict.fromkeys(keywords))


def test_the_readmes_table_repeats_the_results():
    results = (ROOT / "docs/results.md").read_text("utf-8").partition("## Few labels or none")[2]
    rows = re.findall(r"^\| (`[\w-]+`) \| (.*) \|$", PAGES[0].read_text("utf-8"), re.M)
    assert rows
    for method, figures in rows:
        ready, unlabelled, _, few, _, full = re.search(rf"^\| {method} \| (.*) \|$", results, re.M)[1].split(" | ")
        assert figures.split(" | ") == [ready, unlabelled, few, full]
