"""The Kubernetes API, for the injectors and for load that runs in the cluster.

`cluster.Cluster` takes a kubeconfig, and creates, reads, watches and deletes resources as plain JSON.
`connection` holds what depends on the kubernetes package: credentials, TLS and the wording of failures.
"""
