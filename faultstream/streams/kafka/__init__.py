"""Scores runs through Kafka: a command writes a run's inputs to topics, and workers write its outputs.

runner.py is the command's side. On the other, a lane (lane.py) reads one group's records and hands each to
its partition (partition.py). A standing worker (worker.py) has a lane for live runs, and a second process
with a lane for replays (replays.py); both keep checkpoints (standing.py, checkpoints.py). A command's own
worker (private.py) is a lane that keeps none. Every client begins with topics.py, which creates the topics
and checks the rights that rights.py lists.
"""
