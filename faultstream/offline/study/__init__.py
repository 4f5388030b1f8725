"""The statistics of a published study of chaos engineering, recomputed as published and with corrections.

In go the study's archive (`archive`) or folders of faultstream's runs (`own_runs`, `own_predictions`). Each
run is played through the streams, `components` turn the results into tables, and `output` writes them as CSV,
JSON, LaTeX and HTML. Start at `analysis.run_study`.
"""
