import json
import re
import shutil

import pytest

from faultstream.campaigns.folder import VERSION, CampaignFolder, read_outcomes
from faultstream.campaigns.report import write_report
from faultstream.campaigns.space import load_space
from faultstream.errors import InputError
from tests.support.campaigns import add_injection, manifest, space_in
from tests.support.services import ROOT


@pytest.fixture
def folder(tmp_path):
    """Three injections: two weaknesses of the gateway, one of them again, and a fault that never landed."""
    folder, candidates = CampaignFolder(tmp_path / "out"), space_in(tmp_path).candidates
    folder.begin(manifest())
    add_injection(folder, 1, candidates[0], "errors", rationale="<script>x</script>")
    add_injection(folder, 2, candidates[2], "errors", "<b>slow</b>", fell_back=True)
    add_injection(folder, 3, candidates[1], state="not_landed", doubts=("no such pod",))
    return folder


def test_a_weakness_counts_once_and_names_the_experiment_that_first_showed_it(folder):
    report = write_report(folder, manifest())
    summary = json.loads((folder.path / "summary.json").read_text())
    assert (summary["discovery_curve"], summary["auc"], summary["fallbacks"]) == ([1, 2, 2], 3.5, 1)
    assert [(each["signal"], each["experiment"]) for each in summary["weaknesses"]] == [
        ("errors", "01/experiment.yaml"),
        ("<b>slow</b>", "02/experiment.yaml"),
    ]
    assert report.conclusive
    assert not write_report(folder, manifest(budget=4)).conclusive


def test_a_campaign_with_nothing_but_doubts_is_inconclusive(tmp_path):
    folder = CampaignFolder(tmp_path / "out")
    folder.begin(manifest(budget=1))
    add_injection(folder, 1, space_in(tmp_path).candidates[0], doubts=("errors: no data",))
    assert not write_report(folder, manifest(budget=1)).conclusive


def test_the_page_stands_by_itself_and_shows_text_as_text(folder):
    write_report(folder, manifest())
    page = (folder.path / "report.html").read_text()
    assert "2 weaknesses in 3 injections" in page
    assert "faultstream run 02/experiment.yaml" in page
    assert "Injection 3 (C02) never took effect: no such pod" in page
    assert "&lt;script&gt;x" in page
    assert not re.search(r"<script|<b>slow|https?://", page)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"digest": "other"}, "a campaign of another file"),
        ({"seed": 2}, "a campaign by random with seed 1"),
        ({"strategy": "coverage"}, "a campaign by random with seed 1"),
        ({"budget": 2}, "holds 3 injections"),
    ],
)
def test_a_folder_goes_on_only_with_its_own_campaign(folder, changes, message):
    with pytest.raises(InputError, match=message):
        folder.begin(manifest(**changes))
    assert folder.manifest() == manifest()


def test_a_larger_budget_extends_a_finished_campaign(folder):
    folder.begin(manifest(budget=4))
    assert len(folder.outcomes()) == 3


def test_other_results_are_not_written_over(tmp_path):
    (tmp_path / "report.html").touch()
    with pytest.raises(InputError, match=r"report\.html: is in the way"):
        CampaignFolder(tmp_path).begin(manifest())
    with pytest.raises(InputError, match=r"has no campaign\.json"):
        read_outcomes(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"), [("{", "is damaged"), ('{"version": 9}', "has format version 9")]
)
def test_an_outcome_that_cannot_be_read_is_not_taken_for_one_still_to_come(folder, text, message):
    (folder.run(2) / "outcome.json").write_text(text)
    with pytest.raises(InputError, match=rf"02/outcome\.json: {message}"):
        read_outcomes(folder.path)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_what_a_release_wrote_still_opens_and_resumes(version, tmp_path):
    sample = shutil.copytree(ROOT / f"tests/formats/v{version}/campaign", tmp_path / "sample")
    folder, space = CampaignFolder(sample), load_space(sample / "campaign.yaml")
    folder.begin(manifest(digest=space.digest, strategy="adaptive"))
    [outcome] = folder.outcomes()
    assert outcome.candidate in space.candidates
    assert [(each.signal, each.service) for each in outcome.weaknesses] == [("errors", "compose")]
    assert (outcome.baseline.goodput_rps, outcome.fault.goodput_rps) == (30, 27.75)
    assert folder.choice(1).candidate == outcome.candidate.id
