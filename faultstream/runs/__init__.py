"""A run's folder, written and read back. Live runs and replays share all of it.

`recording` stores a run's inputs, and `playback` takes stored inputs through the streams again. `results`
writes the outputs, and `finished` reads them back. `evaluation` measures detectors, and `comparison` sets
two runs side by side. `out_folder` and `own_files` decide which files in a folder may be replaced.
"""
