"""Clients of outside systems: HTTP, Kubernetes, S3 and language models."""
