"""Clients of outside systems: HTTP, Kubernetes, S3 and language models.

Each takes an address and credentials, returns plain data, and turns a failure into an error of one line that
holds no secret. None knows about runs or events. Start at `http.Endpoint`, `kubernetes.cluster.Cluster` or
`models.model.Model`.
"""
