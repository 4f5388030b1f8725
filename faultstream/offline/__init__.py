"""Analysis of recorded data, with the same scoring pipeline as a live run.

`readers` turns users' files into events, `replay` scores them and writes a run's results, and `inspect` says
what was parsed from a file. `study` recomputes a published study. Nothing else here imports it.
"""
