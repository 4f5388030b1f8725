"""The study's impact detection (its Component 5) as it was published: one window over a whole run.

A finished run's rows and phases go into `job.HindsightJob`, and each scorer's AUC comes out. The method fills
gaps from later samples and scores the rows that it trained on, so it is never used live. The detectors of the
same names in `faultstream.detectors` are the causal ones.
"""
