"""Writes the results of `faultstream study` (`Findings`) as CSV, JSON, LaTeX tables and an HTML report.

Start at `write.write_study`. The same findings always give the same bytes.
"""
