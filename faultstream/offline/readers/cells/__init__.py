"""Turns files into cells, and cells into numbers and times. What the columns mean is left to the readers."""
