"""The broker, processes, topics and telemetry that the Kafka parts of benchmarks/speed share."""
