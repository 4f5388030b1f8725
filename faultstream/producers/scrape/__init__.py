"""The `scrape` source: `producer` fetches /metrics, `exposition` parses it and `rates` derives rates."""
