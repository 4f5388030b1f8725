"""The stages of ../pipeline.py. Most are Structs, so that their state can be saved in a checkpoint."""
