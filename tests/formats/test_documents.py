"""Every key of the JSON and YAML files that a release wrote or read keeps its name and its value."""

import json
import re

import msgspec
import pytest

from faultstream.agent.config import load_config
from faultstream.agent.records import Record
from faultstream.agent_bench.folder import _Entrant
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.campaigns.folder import CampaignManifest, Choice, Outcome
from faultstream.campaigns.space import _CampaignFile
from faultstream.documents import convert
from faultstream.experiments.loading import read_document
from faultstream.experiments.safety.journal import _Entry
from faultstream.experiments.schedule import _Progress
from faultstream.experiments.spec import Experiment
from faultstream.offline.study.own_predictions import HypothesesManifest, Hypothesis
from faultstream.runs.recording import _Manifest
from tests.formats.samples import as_json, lost, name_of, samples

RECORDS = {
    "bench/*/agent.json": _Entrant,
    "bench/**/run.json": JudgedRun,
    "campaign/campaign.json": CampaignManifest,
    "campaign/*/choice.json": Choice,
    "campaign/*/outcome.json": Outcome,
    "hypotheses/hypotheses.json": HypothesesManifest,
    "hypotheses/predictions/*/*.json": Hypothesis,
    "journal/*.json": _Entry,
    "progress.json": _Progress,
    "**/recording/manifest.json": _Manifest,
}
YAML_FILES = {"experiment.yaml": Experiment, "campaign/campaign.yaml": _CampaignFile}


def cases(kinds):
    return [pytest.param(path, kinds[each], id=name_of(path)) for each in kinds for path in samples(each)]


@pytest.mark.parametrize(("path", "kind"), cases(RECORDS))
def test_a_record_reads_whole(path, kind):
    data = path.read_bytes()
    assert lost(as_json(msgspec.json.decode(data, type=kind)), json.loads(data)) == []


@pytest.mark.parametrize("path", samples("faults.jsonl"), ids=name_of)
def test_an_agents_log_reads_whole(path):
    for document in map(json.loads, path.read_bytes().splitlines()):
        assert lost(as_json(convert(document, Record, path.name)), document) == []


@pytest.mark.parametrize("path", samples("faults.json"), ids=name_of)
def test_an_agents_faults_read_whole(path):
    assert lost(as_json(load_config(path)), json.loads(path.read_bytes())) == []


def in_seconds(document):
    """A duration is read with its unit, and encoded as a number."""
    if isinstance(document, dict):
        return {key: in_seconds(value) for key, value in document.items()}
    if isinstance(document, list):
        return list(map(in_seconds, document))
    if isinstance(document, str) and (match := re.fullmatch(r"([\d.]+)(ms|s|m)", document)):
        return pytest.approx(float(match[1]) * {"ms": 0.001, "s": 1, "m": 60}[match[2]])
    return document


@pytest.mark.parametrize(("path", "kind"), cases(YAML_FILES))
def test_an_experiment_file_reads_whole(path, kind):
    document = read_document(path)
    read = msgspec.json.encode(convert(document, kind, path.name), enc_hook=float)
    assert lost(in_seconds(json.loads(read)), in_seconds(document)) == []
