"""Reads the JSON of CloudWatch's `get-metric-data` and `get-metric-statistics`.

`responses` lists the datapoints of either answer, `names` names their series, and `reader` makes the table.
"""
