"""Renders the HTML report on agents' judged runs, for `agent bench`, `agent sweep` and `agent report`.

`render` takes any runs. Each other module works out the figures of one section, which the template of the
same name shows. All HTML is written here, with the templates' escaping; the page's one script only moves it.
"""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources

from faultstream.agent_bench.judging import wording
from faultstream.agent_bench.judging.gate import Gate
from faultstream.agent_bench.judging.rates import EXCLUSIONS, RatesSummary
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.page import (
    accounts,
    faults,
    labels,
    lengths,
    outcomes,
    spread,
    tasks,
    times,
    totals,
)
from faultstream.agent_bench.page.conclusion import conclude
from faultstream.reports.page import fill


def render(runs: Sequence[JudgedRun], summary: RatesSummary, gate: Gate | None = None) -> str:
    """Return the page. `gate` is the one that gave the command's exit code, if that is not the default."""
    script = resources.files(__package__).joinpath("templates/stepper.js").read_text(encoding="utf-8")
    return fill(
        "agent-report.html",
        __package__,
        say=wording,
        labels=labels,
        outcomes=outcomes,
        accounts=accounts,
        exclusions=EXCLUSIONS,
        runs=runs,
        agents=summary.agents,
        conclusion=conclude(gate or Gate(runs), runs),
        faults=faults.by_fault(runs, summary),
        idle=faults.without_effect(runs),
        idle_rules=faults.idle_rules,
        spread=spread,
        reaches=spread.by_fault(runs),
        lengths=lengths.by_length(runs),
        mistakes=totals.mistakes(summary),
        reactions=totals.reactions(runs),
        times=times.by_agent(runs),
        tasks=tasks.TaskIndex(runs),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
