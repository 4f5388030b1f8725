"""Load generators, which send requests to a target and report what its clients would see.

`generator` is the built-in one, and `wrk` runs wrk or wrk2. Each yields one frame a step, with the rate,
errors and latency quantiles that `series` defines.
"""
