"""Reads the "archive", the data set of the study that `faultstream study` recomputes, from disk or S3.

Start at `reader.open_archive`. `places` lists the files, `layout` identifies each by its path, `documents`
decodes it, and `playables` makes its events. Each run has a JSON run file, and may have a "sidecar": a second
file with telemetry at 5 s steps.
"""
