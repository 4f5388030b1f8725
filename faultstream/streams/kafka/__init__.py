"""The streams on Kafka: a command writes a run's inputs to topics, and workers write its outputs.

runner.py is the command's side and worker.py the worker's. checkpoints.py says what is durable when.
"""
