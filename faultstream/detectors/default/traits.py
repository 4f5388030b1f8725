"""What the default detector derives from the columns and their scales, so that no window does it again."""

import math

import numpy as np

from faultstream.detectors.base import Columns
from faultstream.detectors.default.levels import Levels
from faultstream.detectors.default.load import Load
from faultstream.detectors.default.quick import indices

# A harmful latency needs only this share of its bar after three windows. A typical one needs that after six.
_HARM_PROOF = (0.8, 0.5)
_CREEP = math.log(1.5)


class Traits:
    """Arrays with an entry for each series. They are not stored, and are built anew when columns change."""

    def __init__(self, columns: Columns, levels: Levels) -> None:
        roles, tuning = columns.roles, levels.tuning
        self.columns, self.roles, self.load = columns, roles, Load(columns)
        self.fails = roles.up | roles.errors | roles.success
        """The series that show failures, and not slowness."""
        self.is_watched = roles.symptom | roles.traffic
        """The series that can do harm."""
        self.may_blip = roles.named & ~(self.fails | roles.requests)
        self.may_be_trifle = roles.traffic | (roles.min_change > 0)
        # Any series but a known symptom may go back to where it was, and so may replicas after a rollout.
        self.may_go_back = ~roles.named | roles.counts_replicas
        self.resource_bad = roles.bad * ~self.is_watched
        factor = np.where(roles.is_tail, tuning.tail_factor, tuning.latency_factor)
        self.harm = np.where(roles.latency, np.log(factor), np.inf)
        """The distance from which a latency does harm."""
        self.proof = _HARM_PROOF[0], np.where(roles.is_tail, *_HARM_PROOF)
        """The share of its bar that such a latency needs after three windows, and after six."""
        self.creep = np.where(roles.traffic, np.inf, _CREEP)
        """How far from the slow level the recent one may follow a series the bad way."""
        self.rescale(levels)

    def rescale(self, levels: Levels) -> None:
        """Follow the levels after some series has been given its unit."""
        roles = self.roles
        self.unitless = indices(levels.unit == 0)
        self.bad = np.where(levels.unit < 0, -roles.bad, roles.bad)
        """The sign of a bad move on each series' scale, or 0."""
        self.least_variance = np.square(levels.least_spread(roles))
        self.least_count = levels.least_count(roles)
        self.may_be_rare = roles.resource & (levels.unit != 1)
        """The resources that are rates. A count has the unit 1."""
