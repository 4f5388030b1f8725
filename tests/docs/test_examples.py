"""The manual's Python blocks run, and its files pass the loaders that would read them."""

import ast
import asyncio
import inspect
import json
import zipfile

import jsonschema
import pytest
import yaml

from faultstream.agent.config import load_config
from faultstream.campaigns.space import load_space
from faultstream.experiments.loading import load_plan
from faultstream.producers.prometheus.queries import load_queries
from tests.docs.manual import DOCS, PAGES, blocks, save_files
from tests.support.services import ROOT

EXPERIMENT_PAGE = DOCS / "reference/experiment-file.md"
API_PAGE = DOCS / "reference/python-api.md"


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
    "mine.yaml": check_chart_values,
    "faults.json": load_config,
}
# Real servers read these: in test_tutorials.py, and in the Kubernetes injector's tests.
READ_BY_SERVERS = ("prometheus.yml", "role.yaml")
FILES = [
    block
    for block in blocks(*PAGES)
    if (block.language == "yaml" or block.title == "faults.json") and block.title not in READ_BY_SERVERS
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


def provide_api_inputs(folder, shared):
    """Make small versions of the files that the API's examples name."""
    with zipfile.ZipFile(shared / "study/stand-in/bench-a.zip") as whole:
        run = next(name for name in whole.namelist() if name.endswith("/p1/run-1.json"))
        with zipfile.ZipFile(folder / "bench-a.zip", "w") as part:
            for name in whole.namelist():
                if name.startswith(run.removesuffix("json")):
                    part.writestr(name, whole.read(name))


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.slow] * (page == API_PAGE)) for page in PAGES if scripts(page)],
    ids=lambda page: page.name,
)
def test_python_blocks_run(page, tmp_path, monkeypatch, request):
    """The blocks of a page run in order and share their names, like the cells of a notebook."""
    monkeypatch.chdir(tmp_path)
    save_files(page, tmp_path)
    if page == API_PAGE:
        provide_api_inputs(tmp_path, request.getfixturevalue("shared"))

    async def run_all():
        names = {}
        for block in scripts(page):
            code = compile(block.text, str(block), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(pending := eval(code, names)):
                await pending

    asyncio.run(run_all())
