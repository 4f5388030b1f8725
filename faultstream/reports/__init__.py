"""Presents a run's results to people and CI systems, as HTML, JUnit XML and Grafana annotations.

Start at `summary.write_summary`. `answers`, `timeline` and `curves` turn a `RunResult` into a view
model, which the templates and the terminal only lay out. Nothing here changes a result.
"""
