"""Load generators, and frames of what their requests met."""
