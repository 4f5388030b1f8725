"""Measure every detector, the clock and BARO on the public recordings and on live runs of the sandbox.

    python -m benchmarks.detectors [RECORDINGS] [--sandbox DIR [--no-record]] [--detector NAME]...

Prints a Markdown table for each set. docs/reference/outputs.md defines the measures. A detector that
gives no evidence of its own, like the clock, ranks suspects by the pipeline's robust z-scores.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks import baro_peer, sandbox_runs
from benchmarks.detector_passes import CACHE, DEFAULT, breakage, run_passes
from benchmarks.detector_sets import ONLINE_BOUTIQUE, PETSHOP, SHARED, SOCK_SHOP, Case, sandbox_cases
from benchmarks.detector_table import Row, markdown, measure, measure_half
from faultstream.detectors import registry
from faultstream.detectors.registry import CLOCK
from faultstream.errors import InputError

_RUNS_AT_ONCE = 2


def compare(cases: Sequence[Case], detectors: Sequence[str], bocpd_s: float | None) -> str:
    """Return one set's table, and notes on what it lacks. Without `bocpd_s`, BARO is left out."""
    passes = run_passes(cases, detectors, CACHE)
    rows: dict[str, Row] = {}
    notes = []
    for detector, own in passes.items():
        rows[detector] = measure(own)
        notes += filter(None, [breakage(detector, own)])
        if detector == DEFAULT:
            rows[f"{detector}, tuning half"] = measure_half(own, tuning=True)
            rows[f"{detector}, held-out half"] = measure_half(own, tuning=False)
    if bocpd_s is not None:
        questions = [baro_peer.pose(each.case.read(), each) for each in passes[CLOCK]]
        baro_rows, baro_notes = baro_peer.rows(questions, bocpd_s)
        rows |= baro_rows
        notes += baro_notes
    return "\n\n".join([markdown(rows), *notes])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("recordings", nargs="?", type=Path, default=SHARED / "recordings", help="default: %(default)s")
    add("--sandbox", type=Path, metavar="DIR", help="live runs; those that it lacks are recorded first")
    add("--no-record", action="store_true", help="take the sandbox's folder as it is")
    add("--detector", action="append", metavar="NAME", help="only these and the clock; BARO is baro")
    add(
        "--bocpd-seconds",
        type=float,
        default=180,
        metavar="S",
        help="the limit on BARO's detection, for each set (default: %(default)s);\n"
        "its answers are kept, so the next run goes on from there",
    )
    return parser


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    names = arguments.detector or [*registry.available(), baro_peer.NAME]
    try:
        ours = [registry.canonical(name) for name in names if name != baro_peer.NAME]
    except InputError as error:
        parser.error(str(error))
    detectors = list(dict.fromkeys([*ours, CLOCK]))

    began = time.monotonic()
    if arguments.sandbox and not arguments.no_record:
        sandbox_runs.record(arguments.sandbox, _RUNS_AT_ONCE)
    bocpd_s = arguments.bocpd_seconds if baro_peer.NAME in names else None
    if bocpd_s is not None and (failure := baro_peer.install()):
        print(f"BARO is left out, as {baro_peer.REQUIREMENT} did not install: {failure}\n")
        bocpd_s = None

    sets = {
        each.title: partial(each.cases, arguments.recordings)
        for each in (ONLINE_BOUTIQUE, SOCK_SHOP, PETSHOP)
    }
    if arguments.sandbox:
        sets["Sandbox"] = partial(sandbox_cases, arguments.sandbox)
    measured = False
    for title, find_cases in sets.items():
        try:
            cases = find_cases()
            table = compare(cases, detectors, bocpd_s)
        except InputError as error:
            print(f"## {title}\n\nNot measured: {error}\n", flush=True)
        else:
            size = f"{len(cases)} recording{'s' if len(cases) > 1 else ''}"
            print(f"## {title} ({size})\n\n{table}\n", flush=True)
            measured = True
    print(f"Took {time.monotonic() - began:.0f} s.")
    sys.exit(0 if measured else 2)


if __name__ == "__main__":
    main()
