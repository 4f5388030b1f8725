"""Reading the study's data archive: zips, folders or S3 addresses go in, and `StudyRun`s come out.

Start at `reader.open_archive`. `places` lists the files, `layout` identifies each by its path, `documents`
decodes it, and `playables` makes its events. A run has a run file, and may have a sidecar of finer telemetry.
"""
