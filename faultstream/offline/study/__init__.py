"""`faultstream study`: recomputes a published study of chaos engineering, as published and with corrections.

The input is the study's data set (`archive`) or faultstream's own results (`own_runs`, `own_predictions`).
Each run is replayed through the pipeline, `components` turn the results into tables, and `output` writes
them as CSV, JSON, LaTeX and HTML. Start at `analysis.run_study`.
"""
