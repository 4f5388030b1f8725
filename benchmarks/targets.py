"""Measure the default detector against its targets, beside the clock and the best common detector.

    python -m benchmarks.targets [SHARED] [--set NAME]... [--detector NAME]... [--demos [N]]

Prints one Markdown table. docs/reference/outputs.md defines the measures, and target_rows.py has the
targets. A data set that is absent is skipped. Results are kept until the code or the data changes.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import demos
from benchmarks.detector_passes import CACHE, DEFAULT, Pass, breakage, run_passes
from benchmarks.detector_sets import SHARED, Case
from benchmarks.detector_table import aligned
from benchmarks.target_measures import Figure, merit, passed
from benchmarks.target_rows import ROWS, Line, Row, at_least
from faultstream.detectors import registry
from faultstream.detectors.registry import CLOCK
from faultstream.errors import InputError
from faultstream.offline.readers.search import find_recordings
from faultstream.runs.recording import is_recording

COMMON = ("ewma", "half_space_trees", "isolation_forest", "robust_z", "static_threshold")
"""The other built-in detectors that need no PyTorch."""

_DEMO = "demo"
_DEMO_LINE = Line("Passed", passed, at_least(demos.RUNS, demos.RUNS))
_HEADER = ("Data", "Measure", "Target", "Default", "Held out", "Clock", "Best common", "Its name")
_NOT_RUN, _UNDEFINED = "not run", "-"
_LEGEND = """\
✓ meets the target and ✗ misses it. "Held out" is the default on the part kept out of its first tuning,
where a count must reach the same share. The clock's score is the elapsed time. The best common detector has
the highest F1 score on the whole set, with every alert in normal time as a false positive."""


@dataclass
class Table:
    """The table that the command prints, with notes on what it lacks."""

    detectors: Sequence[str]
    cache_dir: Path
    lines: list[Sequence[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_figures: bool = False

    def add_recorded(self, row: Row, shared: Path) -> None:
        try:
            passes = self._run(row.data.title, row.data.cases(shared / row.parent))
        except InputError as error:
            self.add_skipped(row.data.title, row.lines, str(error))
            return
        own, best = passes.get(DEFAULT), _best_common(passes)
        parts = (own, own and row.held_out(own), passes.get(CLOCK), passes.get(best))
        cells = [[_cell(line, part) for part in parts] for line in row.lines]
        self._add(row.data.title, row.lines, cells, best)

    def add_demos(self, runs: int) -> None:
        """The default detector is judged live. The others are judged on the same runs' recordings."""
        self.cache_dir.mkdir(parents=True, exist_ok=True)
        outcomes = demos.run_demos(Path(tempfile.mkdtemp(prefix="demos-", dir=self.cache_dir)), runs)
        recorded = [out for out in outcomes if is_recording(out / "recording")]
        cases = [Case(found, tuning=True) for out in recorded for found in find_recordings([out])]
        passes = self._run(_DEMO, cases)
        best = _best_common(passes)
        live = _marked(_DEMO_LINE, Figure(sum(outcomes.values()), of=runs))
        cells = [live, _UNDEFINED, *(_cell(_DEMO_LINE, passes.get(name)) for name in (CLOCK, best))]
        self._add(_DEMO, [_DEMO_LINE], [cells], best)
        self.notes.append(f"{_DEMO}: {runs // demos.BUSY_EVERY} of {runs} ran beside a busy core.")

    def add_skipped(self, title: str, lines: Sequence[Line], reason: str) -> None:
        self._add(title, lines, [[_NOT_RUN, "", "", ""] for _ in lines], "")
        self.notes.append(f"{title} was not run: {reason}.")

    def __str__(self) -> str:
        rivals = ", ".join(name for name in self.detectors if name not in (DEFAULT, CLOCK))
        legend = f"{_LEGEND}\nThe common detectors that ran: {rivals or 'none'}."
        return "\n\n".join([aligned([_HEADER, *self.lines], text_columns=2), legend, *self.notes])

    def _run(self, title: str, cases: Sequence[Case]) -> dict[str, list[Pass]]:
        """Return the passes of each detector that did not break."""
        began = time.monotonic()
        passes = run_passes(cases, self.detectors, self.cache_dir)
        print(f"{title}: took {time.monotonic() - began:.0f} s", file=sys.stderr)
        broken = {name: note for name, own in passes.items() if (note := breakage(name, own))}
        self.notes += [f"{title}: {note}" for note in broken.values()]
        self.has_figures = True
        return {name: own for name, own in passes.items() if name not in broken}

    def _add(self, title: str, lines: Sequence[Line], cells: Sequence[Sequence[str]], best: str) -> None:
        for line, own_cells in zip(lines, cells, strict=True):
            self.lines.append([title, line.title, line.target.words if line.target else "", *own_cells, best])
            title = best = ""


def _best_common(passes: dict[str, list[Pass]]) -> str:
    rivals = [name for name in passes if name not in (DEFAULT, CLOCK)]
    return max(rivals, key=lambda name: merit(passes[name]), default="")


def _cell(line: Line, passes: Sequence[Pass] | None) -> str:
    figure = line.measure(passes) if passes else None
    return _UNDEFINED if figure is None else _marked(line, figure)


def _marked(line: Line, figure: Figure) -> str:
    sign = " " if line.target is None else "✓" if line.target.is_met_by(figure) else "✗"
    return f"{figure} {sign}"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add, names = parser.add_argument, [*ROWS, _DEMO]
    add("shared", nargs="?", type=Path, default=SHARED, help="the data sets' folder (default: %(default)s)")
    add("--set", action="append", choices=names, metavar="NAME", help=f"only these: {', '.join(names)}")
    add("--detector", action="append", metavar="NAME", help="only these and the clock")
    add(
        "--demos",
        nargs="?",
        type=int,
        const=demos.RUNS,
        default=0,
        metavar="N",
        help="run N live demos of a minute each, every fourth beside a busy core (N: %(const)s)",
    )
    add(
        "--cache",
        type=Path,
        default=CACHE,
        metavar="DIR",
        help="where to keep results (default: .cache/passes)",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    try:
        detectors = registry.expand([*(arguments.detector or (DEFAULT, *COMMON)), CLOCK])
    except InputError as error:
        parser.error(str(error))
    if arguments.demos < 0:
        parser.error(f"--demos: {arguments.demos} is not a number of runs")

    table = Table(detectors, arguments.cache)
    chosen = arguments.set or [*ROWS, _DEMO]
    for name, row in ROWS.items():
        if name in chosen:
            table.add_recorded(row, arguments.shared)
    if arguments.demos:
        table.add_demos(arguments.demos)
    elif _DEMO in chosen:
        table.add_skipped(_DEMO, [_DEMO_LINE], f"it takes about {demos.RUNS} minutes; add --demos")
    print(table)
    return 0 if table.has_figures else 2


if __name__ == "__main__":
    sys.exit(main())
