"""The pipeline's stages: records of plain data, with the methods that advance them. See ../pipeline.py."""
