"""The manual's Python blocks run, and its files pass the loaders that would read them."""

import ast
import asyncio
import configparser
import inspect
import json
import os
import tomllib
import zipfile

import jsonschema
import pytest
import yaml

from faultstream.agent.config import load_config
from faultstream.campaigns.space import load_space
from faultstream.experiments.loading import load_plan
from faultstream.producers.prometheus.queries import load_queries
from faultstream.streams.roles import load_roles
from tests.docs.manual import DOCS, PAGES, blocks, command_lines, save_files
from tests.support.command import faultstream
from tests.support.services import ROOT

EXPERIMENT_PAGE = DOCS / "reference/experiment-file.md"
API_PAGE = DOCS / "reference/python-api.md"
PLUGIN_PAGE = DOCS / "how-to/extend.md"


def check_experiment(path):
    """Load an experiment. A block that shows only some keys gets the others from the reference's example."""
    shown = yaml.safe_load(path.read_text())
    if "target" not in shown:
        path.write_text(f"extends: shop.yaml\n{path.read_text()}")
    load_plan(path)


def check_chart_values(path):
    chart = ROOT / "deploy/helm/faultstream"
    values, defaults = yaml.safe_load(path.read_text()), yaml.safe_load((chart / "values.yaml").read_text())
    merged = defaults | {key: defaults.get(key, {}) | value for key, value in values.items()}
    jsonschema.validate(merged, json.loads((chart / "values.schema.json").read_text()))
    path.write_text(json.dumps(values["experiment"]["definition"]))
    load_plan(path)


LOADERS = {
    None: check_experiment,
    "shop.yaml": load_plan,
    "slow-prices.yaml": load_plan,
    "campaign.yaml": load_space,
    "queries.yaml": load_queries,
    "roles.yaml": load_roles,
    "mine.yaml": check_chart_values,
    "faults.json": load_config,
}
# These are read in test_tutorials.py, in the Kubernetes injector's tests, and with the plug-ins and sweeps.
READ_ELSEWHERE = ("prometheus.yml", "role.yaml", "backlog.yaml", "sweep.yaml")
FILES = [
    block
    for block in blocks(*PAGES)
    if (block.language == "yaml" or block.title == "faults.json") and block.title not in READ_ELSEWHERE
]


@pytest.mark.parametrize("block", FILES, ids=str)
def test_a_file_loads(block, tmp_path):
    save_files(EXPERIMENT_PAGE, tmp_path)
    path = tmp_path / (block.title or "experiment.yaml")
    path.write_text(block.text)
    LOADERS[block.title](path)


@pytest.mark.parametrize("block", blocks(*PAGES, language="json"), ids=str)
def test_json_parses(block):
    json.loads(block.text)


def scripts(page):
    """A page's Python blocks, less the files. The tests of the tutorials and the plug-ins run those."""
    return [block for block in blocks(page, language="python") if not block.title]


def run_scripts(page):
    """Run a page's blocks in order with shared names, like the cells of a notebook."""
    names = {}
    for block in scripts(page):
        code = compile(block.text, str(block), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(pending := eval(code, names)):
            asyncio.run(pending)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if scripts(page) and page not in (API_PAGE, PLUGIN_PAGE)],
    ids=lambda page: page.name,
)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_files(page, tmp_path)
    run_scripts(page)


@pytest.mark.slow
def test_the_api_examples_run(tmp_path, monkeypatch, shared):
    monkeypatch.chdir(tmp_path)
    day = tmp_path / "recordings/day-1"
    day.mkdir(parents=True)
    rows = "".join(f"{10 * n},{1 + n % 3 / 100 + (50 < n < 56)}\n" for n in range(60))
    (day / "metrics.csv").write_text(f'time,"cpu{{service=""carts""}}"\n{rows}')
    (day / "faults.csv").write_text("start,end,target\n505,555,carts\n")
    (tmp_path / "experiment.yaml").write_text(
        "{target: sandbox, telemetry: {step: 0.5s}, phases: {baseline: 6s, fault: 1s, recovery: 2s}}"
    )
    with (
        zipfile.ZipFile(shared / "study/stand-in/bench-a.zip") as whole,
        zipfile.ZipFile("bench-a.zip", "w") as part,
    ):
        for name in whole.namelist():
            if "/p1/run-1." in name:
                part.writestr(name, whole.read(name))
    run_scripts(API_PAGE)


@pytest.mark.slow
def test_the_plugins_conform_and_are_found_by_their_entry_points(tmp_path, monkeypatch):
    save_files(PLUGIN_PAGE, tmp_path)
    groups = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]["entry-points"]
    installed = tmp_path / "my_plugins-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: my-plugins\nVersion: 1.0\n")
    entry_points = configparser.ConfigParser()
    entry_points.read_dict(groups)
    with (installed / "entry_points.txt").open("w") as file:
        entry_points.write(file)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run_scripts(PLUGIN_PAGE)

    run, replay = command_lines(PLUGIN_PAGE)
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    assert "backlog-3" in faultstream(*run, "--dry-run", env=env).stdout
    faultstream(*replay, env=env)
    assert "out_of_range:margin=0.1" in (tmp_path / "replayed/day/alerts.jsonl").read_text()
