"""Load from wrk or wrk2, as a local process or a Kubernetes Job."""
