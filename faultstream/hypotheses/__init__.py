"""Hypotheses: what models expect of each fault in a space, held against what campaigns measured."""
