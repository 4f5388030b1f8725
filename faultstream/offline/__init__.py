"""Recorded data, taken through the same streams as a live run.

`readers` turns users' files into events, `replay` scores them and writes a run's results, and `inspect` says
what was understood from a file. `study` builds on these, and nothing else here imports it.
"""
