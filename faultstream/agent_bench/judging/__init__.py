"""Judges an agent from its log of calls, its claim of success or failure, and a check of the end state.

`judge` turns those three into a `records.JudgedRun`. Over many runs, `rates` gives the statistics and `gate`
the exit code.
"""
