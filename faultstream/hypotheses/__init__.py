"""Asking language models what each fault of a fault space will do, and scoring their answers.

In go a campaign file, some models, and optionally finished campaigns. Out come a folder of predictions and
their balanced accuracy against those campaigns. Nothing is injected. Start at `run.run_hypotheses`.
"""
