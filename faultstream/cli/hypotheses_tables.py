"""Prints the results of `faultstream hypotheses`: what the models predicted, and how well."""

from collections.abc import Sequence

import pandas as pd

from faultstream.cli.terminal import new_table, out, plain, print_line
from faultstream.offline.study.components.prediction import HEURISTIC, MAJORITY
from faultstream.offline.study.dataframes import Row, groups, rows_of
from faultstream.offline.study.own_predictions import Hypothesis
from faultstream.runs.wording import UNDEFINED

_SIMPLE_PREDICTORS = {HEURISTIC: "practitioner heuristic", MAJORITY: "majority class"}
_QUESTIONS = {"throughput": "Will throughput fall?", "weakness": "Will a signal fire?"}


def print_tally(hypotheses: Sequence[Hypothesis]) -> None:
    table = new_table("model", "asked", "not valid", "throughput falls", "a signal fires")
    for arm in sorted({each.arm for each in hypotheses}):
        guesses = [each.guess for each in hypotheses if each.arm == arm]
        valid = [guess for guess in guesses if guess]
        falls, weak = sum(each.throughput == "falls" for each in valid), sum(each.weakness for each in valid)
        table.add_row(*map(plain, (arm, len(guesses), len(guesses) - len(valid), falls, weak)))
    out.print(table)


def print_scores(accuracy: pd.DataFrame, truth: pd.DataFrame, candidates: int) -> None:
    out.print()
    print_line(f"The campaigns measured {len(truth)} of {candidates} candidates.")
    for question, group in groups(accuracy, "question").items():
        rows = rows_of(group)
        true, measured = rows[-1]["candidates_true"], rows[-1]["candidates"]
        out.print()
        print_line(f"{_QUESTIONS[question]} It did for {true} of {measured}.", "bold")
        if true in (0, measured):
            print_line("That cannot be scored: balanced accuracy needs candidates of both kinds.", "yellow")
            continue
        table = new_table("predictor", "candidates", "balanced accuracy", "95% interval", "")
        for row in rows:
            table.add_row(*map(plain, _cells(row)), style="dim" if row["arm"] in _SIMPLE_PREDICTORS else "")
        out.print(table)


def _cells(row: Row) -> tuple[object, ...]:
    accuracy, low, high = row["balanced_accuracy"], row["ci_95_lo"], row["ci_95_hi"]
    return (
        _SIMPLE_PREDICTORS.get(row["arm"], row["arm"]),
        row["candidates"],
        UNDEFINED if accuracy is None else f"{accuracy:.2f}",
        UNDEFINED if low is None else f"{low:.2f} to {high:.2f}",
        "constant" if row["constant_predictor"] else "",
    )
