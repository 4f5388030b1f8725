"""Frames from /metrics endpoints: `producer` fetches, `exposition` parses and `rates` derives rates."""
