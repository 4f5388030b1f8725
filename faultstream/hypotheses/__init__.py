"""`faultstream hypotheses`: asks language models what each fault of a campaign file will do.

The inputs are a campaign file, some models, and optionally finished campaigns. The outputs are a folder of
predictions, scored against those campaigns. No fault is injected. Start at `run.run_hypotheses`.
"""
