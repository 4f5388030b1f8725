"""Stream processing: a run's events go in, and its scores, alerts and verdict come out.

    sources --> Runner --> Engine --> Pipeline (one for each run) --> Runner --> the command's sink

pipeline/ holds the logic and does no I/O; start there. engine.py routes events to pipelines. runner.py runs
an engine in this process, and kafka/ runs engines in workers, with the same outputs. A command gets
either from `runners.open_runner`. exporter/ shows the pipelines' state as /metrics.
"""
