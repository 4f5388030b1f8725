"""The speed targets, each measured side by side in one run. Linux only."""
