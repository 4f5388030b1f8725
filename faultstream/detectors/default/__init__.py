"""The default detector. Start at detector.py; docs/explanation/default-detector.md explains the method."""
