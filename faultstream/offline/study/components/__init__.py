"""The five experiments ("components") of the published study. Each takes runs and returns `Findings`.

They are 1 `tool_comparison`, 2 `overhead`, 3 `fault_selection`, 4 `prediction`, and 5 `detection_published`
with `detection_corrected`. Each is computed twice: exactly as published, and with its flaws corrected.
"""
