"""Readers of the anomaly detection benchmarks NAB, TimeEval and TSB-AD, each on `tables.read_table`."""
