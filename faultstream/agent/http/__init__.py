"""Carries one request of an agent to its HTTP upstream and back, and edits the bodies on the way."""
