"""The study's output: `Findings` go in, and CSV and JSON files, LaTeX tables and an HTML report come out.

Start at `write.write_study`. The same findings always give the same bytes.
"""
