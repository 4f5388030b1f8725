"""A run's results as people and CI systems read them: HTML, JUnit XML and Grafana annotations.

`summary.write_summary` is the way in. `answers`, `timeline` and `curves` turn a `RunResult` into a view
model, which the templates and the terminal only lay out. Nothing here changes a result.
"""
