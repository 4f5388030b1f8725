from faultstream.offline.study.archive.reader import open_archive
from faultstream.offline.study.detection_corrected import corrected_tables, score_causally
from faultstream.offline.study.records import StudyRun
from faultstream.streams.runners import open_runner


async def test_an_overhead_run_is_no_run_of_the_scenario_whose_fault_it_borrows(shared):
    with open_archive([str(shared / "study/stand-in")]) as archive:
        runs = [run for run in archive.runs() if isinstance(run, StudyRun) and run.telemetry]
        chosen = {
            run.identity.role: run
            for run in runs
            if (run.identity.scenario, run.identity.tool) == ("p1", "litmus")
        }
        async with open_runner(None) as runner:
            tables = corrected_tables([run async for run in score_causally(chosen.values(), [], runner)])
    rows = tables["component5_by_scenario.csv"]
    assert {row["scenario"]: row["runs"] for row in rows} == {"p1": 1, "overhead-fault": 1}
    assert {row["scenario"] for row in tables["component5_per_run.csv"]} == {"p1", "overhead-fault"}
