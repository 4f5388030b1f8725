"""Writes and reads the output folder of a run, for both live runs and replays.

`recording` stores a run's inputs, and `playback` scores stored inputs with the pipeline again. `results`
writes the outputs, and `finished` reads them back. `evaluation` measures detectors, and `comparison` compares
two runs. `out_folder` and `own_files` decide which files in a folder may be replaced.
"""
