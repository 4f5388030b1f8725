"""The fault detection method (Component 5) of the published study that `faultstream study` recomputes.

`job.HindsightJob` scores a whole finished run and returns each scorer's AUC. The method needs hindsight: it
fills gaps from later samples and scores the rows that it trained on, so it is never used live. The detectors
of the same names in `faultstream.detectors` use only past samples.
"""
