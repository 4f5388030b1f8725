"""The Kubernetes API, for the injectors and for load that runs in the cluster."""
