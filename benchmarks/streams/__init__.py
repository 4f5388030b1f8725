"""How fast the streams are on a real broker. benchmarks/README.md gives the method and the figures."""
