"""The manual's Python examples run, its commands use real options, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import workflows

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LUIGI_OPTIONS = {"workers", "scheduler_url", "scheduler_host", "scheduler_port", "help"}


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def extract_commands(page):
    lines = "".join(extract_code_blocks(page, "sh")).replace("\\\n", " ")
    return [shlex.split(arguments, comments=True) for arguments in re.findall(r"luigi --module workflows (.*)", lines)]


def run_process(arguments, directory):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "RECSYS"))}
    process = subprocess.run(arguments, cwd=directory, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def for_each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@for_each_page([page for page in PAGES if extract_code_blocks(page, "python")])
def test_python_examples_run(page, tmp_path):
    run_process([sys.executable, "-c", "\n".join(extract_code_blocks(page, "python"))], tmp_path)


def test_example_model_runs_in_compare(tmp_path):
    page = ROOT / "docs/adding-a-model.md"
    (tmp_path / "my_models.py").write_text(extract_code_blocks(page, "python")[0])
    output = run_process([sys.executable, "-m", "luigi", "--module", "workflows", *extract_commands(page)[0]], tmp_path)
    assert re.search(r"my_models.ShrunkMean\(prior=5.0\) +0\.\d{4}", output)


@for_each_page([page for page in PAGES if extract_commands(page)])
def test_commands_and_options_exist(page):
    for task, *arguments in extract_commands(page):
        option_names = {word[2:].partition("=")[0].replace("-", "_") for word in arguments if word.startswith("--")}
        assert option_names <= LUIGI_OPTIONS | set(dict(getattr(workflows, task).get_params())), task


@for_each_page(PAGES)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
