"""Moved. This module goes once its last caller has followed."""

from faultstream.producers.load.wrk.job_log import Obstacle, job_obstacle, pod_obstacle

__all__ = ["Obstacle", "job_obstacle", "pod_obstacle"]
