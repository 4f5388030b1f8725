"""The stages of ../pipeline/. Most are Structs, so that their state can be saved in a checkpoint."""
