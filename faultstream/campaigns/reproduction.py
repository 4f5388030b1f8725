"""A candidate as an experiment file that runs from any folder."""

from typing import Any

import yaml

from faultstream.campaigns.space import Candidate, Space
from faultstream.experiments.borrowing import lend

FILE = "experiment.yaml"


def experiment_text(space: Space, candidate: Candidate) -> str:
    """Results get passed around, so whatever may hold a secret is borrowed from the campaign's file."""
    named: dict[str, Any] = {
        "version": 1,
        "name": f"{space.name}-{candidate.id}",
        "faults": [candidate.fault],
    }
    document = lend(named | space.experiment | named, space.path)
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
