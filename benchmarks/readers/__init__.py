"""How each reader's time and memory grow with its input.

Each module has `FORMATS`, which maps a format's name to `write(folder, scale) -> Path`. That writes a seeded
recording into the empty folder, at a usual size (a few MB) for scale 1, and returns the path to replay.
"""
