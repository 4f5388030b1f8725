"""Campaign files, and outcomes that no run made."""

import yaml

from faultstream.campaigns.folder import CampaignManifest, Choice, Outcome, Weakness
from faultstream.campaigns.space import load_space

SANDBOX = {
    "target": "sandbox",
    "phases": {"baseline": "30s", "fault": "10s", "recovery": "10s"},
    "targets": ["gateway", "storage"],
    "templates": [{"fault": {"kind": "pause"}}, {"fault": {"kind": "latency", "delay": "50ms"}}],
}


def campaign_file(folder, **changes):
    (folder / "c.yaml").write_text(yaml.safe_dump(SANDBOX | changes))
    return folder / "c.yaml"


def space_in(folder, **changes):
    return load_space(campaign_file(folder, **changes))


def manifest(**changes):
    return CampaignManifest(
        **{"name": "c", "digest": "d", "strategy": "random", "seed": 1, "budget": 3} | changes
    )


def add_injection(folder, number, candidate, *signals, rationale="why not", fell_back=False, **fields):
    folder.add_choice(number, Choice(candidate=candidate.id, rationale=rationale, fell_back=fell_back))
    weaknesses = tuple(Weakness(signal, candidate.target) for signal in signals)
    folder.add_outcome(Outcome(number=number, candidate=candidate, weaknesses=weaknesses, **fields))
