"""Reads the logs of load tools as the `load_*` series that a live load reports.

`k6` and `jmeter` parse a log into `requests.Requests`, which are then counted in steps. `locust` reads a
history of running totals. `base` holds what the three readers share.
"""
