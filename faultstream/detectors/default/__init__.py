"""The default detector. docs/explanation/default-detector.md explains the method.

detector.py turns each window's `Moves` into a score, and has causes.py rank the services. normal.py measures
those moves: expectation.py gives the distance from what levels.py, load.py and cycles.py expect, bursts.py
its size, and harm.py whether users feel it. episodes.py follows a move until it ends or settles, and
learning.py keeps faults out of what is learned. traits.py holds what follows from the columns alone.
"""
