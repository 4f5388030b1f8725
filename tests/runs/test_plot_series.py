import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from faultstream.events import Deploy, Metric, Source
from faultstream.runs.plot_series import SLICES, collect_series, rewind, with_plot_series
from faultstream.runs.results import ResultWriter
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.stages.intake import Row
from tests.support import runs
from tests.support.runs import START, frame, started

METRICS = runs.SOURCES[:1]
CARTS = 'cpu{service="carts"}'


def test_a_result_gets_the_deploys_the_load_and_the_series_behind_its_suspects(tmp_path):
    results = ResultWriter(tmp_path, started())
    for output in runs.outputs_of(started(), runs.events()):
        results.add(output)

    deploy = Deploy(run="run", source="load", time=START + 50, service="db")

    result = with_plot_series(results.close(), [started(), deploy, *runs.events(), deploy])

    assert result.deploys == (deploy,)
    named = {evidence.series for evidence in result.verdict.faults[0].evidence}
    assert set(result.plot_series) == {"load_requests_per_s", *named}
    np.testing.assert_array_equal(result.plot_series[CARTS].times, result.times)
    np.testing.assert_array_equal(result.plot_series[CARTS].values, runs.table()[:, 2])


def test_pods_are_folded_and_can_still_be_named_one_by_one():
    pods = ('cpu{pod="carts-0"}', 'cpu{pod="carts-1"}', 'cpu{pod="db-0"}')
    events = [frame(0, [1, 3, 0], pods), frame(0, [9, 9, 9], pods), frame(1, [None, None, 0], pods)]
    wanted = [CARTS, pods[1], 'instances{service="carts"}', "absent"]

    traces = collect_series(started(sources=METRICS), events, wanted, until=START + 1)

    np.testing.assert_equal([each.values for each in traces.values()], [[2, np.nan], [3, np.nan], [2, 0]])


MIXED = (
    *(f'{metric}{{pod="{pod}"}}' for pod in ("carts-0", "carts-1", "db-0") for metric in ("cpu", "errors")),
    'errors{reporter="source",source_app="web",destination_app="db"}',
    'requests{reporter="source",source_app="web",destination_app="carts"}',
    *("errors", "load", 'cpu{service="web"}', 'cpu{service="queue"}'),
)


@given(
    st.lists(st.dictionaries(st.sampled_from(MIXED), st.none() | st.integers(1, 9)), min_size=2, max_size=5)
)
@example([{'errors{pod="carts-0"}': 1}, {'cpu{pod="carts-0"}': 1, 'errors{pod="db-0"}': 1}])
@example([{"errors": 1}, {'load{zone="a"}': 1, 'load{zone="b"}': None, 'errors{pod="db-0"}': 1}])
def test_a_series_asked_for_alone_has_the_values_that_detectors_saw_among_all(steps):
    run = started(sources=(Source("metrics", "metrics", (Metric("errors", derived_from="errors_total"),)),))
    events = [frame(step, values.values(), values) for step, values in enumerate(steps)]
    fold, seen = Pipeline.start(run).fold, []
    for each in events:
        window = fold.window(
            each.time, [Row("metrics", each.time, each.series, np.array(each.values, float))]
        )
        seen.append(dict(zip(window.columns.series, window.values, strict=True)) if window else {})

    for name in fold.series:
        plotted = [value for _, [value] in rewind(run, events, [name])]
        np.testing.assert_equal(plotted, [values.get(name, np.nan) for values in seen], name)


def test_windows_hold_the_mean_of_their_rows():
    events = [frame(step, [step], ["x"]) for step in range(1, 11)]

    traces = collect_series(started(sources=METRICS, window_s=5), events, ["x"], until=START + 10)

    np.testing.assert_equal(traces["x"].values, [np.nan, 3, 8])


@pytest.mark.parametrize("spikes", [(50, -50), (-50, 50)])
def test_a_long_run_is_thinned_with_its_peaks_kept_in_order(spikes):
    values = np.zeros(5 * SLICES + 1)
    values[[5001, 5003]] = spikes
    events = (frame(step, [value], ["x"]) for step, value in enumerate(values.tolist()))

    [thinned] = collect_series(started(sources=METRICS), events, ["x"], until=START + 5 * SLICES).values()

    assert len(thinned.times) <= 2 * SLICES + 1
    assert tuple(thinned.values[thinned.values != 0]) == spikes
