"""The help, the man page and docs/berthctl.md say the same."""

import pathlib
import re

import pytest

from cli.runner import Berthctl
from harness.daemons import program
from harness.kernel import run

DOCS = pathlib.Path(__file__).parents[2] / "docs" / "berthctl.md"


@pytest.fixture
def ctl(folder):
    return Berthctl(f"unix:{folder}/none")


@pytest.fixture
def page():
    return program("berthctl").parents[1] / "share/man/man1/berthctl.1"


def synopses(ctl):
    groups = re.findall(r"^  (\w+)  ", ctl("--help"), re.MULTILINE)
    return [synopsis for group in groups
            for synopsis in re.findall(r"^(?:Usage:| ) berthctl (.*)", ctl(group, "--help"),
                                       re.MULTILINE)]


def test_the_docs_and_the_help_have_the_same_commands(ctl):
    text = DOCS.read_text()
    commands = text[text.index("\n## Commands"):text.index("\n## Mapping")]
    documented = re.findall(r"^\| `([a-z][^`]*)` \|", commands, re.MULTILINE)
    documented += re.findall(r"^berthctl (dev --dir DIR.*)", text, re.MULTILINE)
    assert len(documented) > 20
    assert sorted(documented) == sorted(synopses(ctl))


def test_the_man_page_that_the_build_makes_is_clean(page):
    assert run("mandoc", "-Tlint", page) == ""


def test_the_man_page_has_every_command_and_option(ctl, page):
    rendered = re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=500", page))
    lines = {line.strip() for line in rendered.splitlines()}
    assert {f"berthctl {synopsis}" for synopsis in synopses(ctl)} <= lines
    options = set(re.findall(r"--[a-z-]+", " ".join(synopses(ctl)) + ctl("--help")))
    assert options == set(re.findall(r"^ {7}(--[a-z-]+)", rendered, re.MULTILINE))


def test_a_package_can_fix_the_man_pages_date(ctl):
    assert ctl.using(SOURCE_DATE_EPOCH=86400)("manual").startswith(".TH BERTHCTL 1 1970-01-02 ")
