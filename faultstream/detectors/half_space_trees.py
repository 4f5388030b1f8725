"""The `half_space_trees` detector (Tan, Ting and Liu, IJCAI 2011), which wraps the river library's model."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from river import anomaly

from faultstream.detectors import Assessment, Baseline, Detector, State, Tuning, Window
from faultstream.detectors.base import Columns, Count, Floats, Indices, Positive
from faultstream.detectors.scales import StandardScale


class HalfSpaceTuning(Tuning, frozen=True):
    """The parameters of `HalfSpaceTrees`."""

    trees: Count = 10
    height: Annotated[int, Meta(ge=1, le=16)] = 8
    """Every tree is complete, so each level doubles its size."""
    max_memory_windows: Annotated[int, Meta(ge=1, lt=2**16)] = 250
    """How many windows the trees count before they replace their reference counts."""
    range_z: Positive = 8.0
    """How many standard deviations are mapped onto 0 to 1, the range that river splits."""


class HalfSpaceTrees(Detector):
    """Scores a window by how few recent windows fell into the same region of the value space.

    The counts are renewed as the run goes, from the windows that raised no alarm.
    """

    tuning: HalfSpaceTuning = HalfSpaceTuning()

    def fit(self, baseline: Baseline) -> None:
        self._scale = StandardScale.fit(baseline.values)
        latest = baseline.values[-self.tuning.max_memory_windows :]
        self._model = self._grow([self._point(values) for values in latest], baseline.seed)

    def assess(self, window: Window) -> Assessment:
        # river's scores cluster just below 1. The logarithm spreads them out, so a threshold fits above.
        return Assessment(-math.log1p(-self._model.score_one(self._point(window.values))))

    def learn(self, window: Window, alarming: bool) -> None:
        if not alarming:
            self._model.learn_one(self._point(window.values))

    def keep(self, kept: Indices, columns: Columns) -> None:
        self._scale = self._scale.keep(kept)

    def snapshot(self) -> State:
        nodes, branches = self._nodes()
        return {
            "scale": asdict(self._scale),
            "memory": self._model.window_size,
            "counter": self._model.counter,
            "masses": np.array([(node.l_mass, node.r_mass) for node in nodes], dtype=np.uint16),
            "columns": np.array([branch.feature for branch in branches], dtype=np.int32),
            "splits": np.array([branch.threshold for branch in branches]),
        }

    def restore(self, state: State) -> None:
        self._scale = StandardScale.restore(state["scale"])
        # river cannot load trees. All trees have the same shape, so build dummies and overwrite their nodes.
        self._model = self._grow([{0: 0.0}] * state["memory"], seed=0)
        self._model.counter = state["counter"]
        nodes, branches = self._nodes()
        for node, masses in zip(nodes, state["masses"].tolist(), strict=True):
            node.l_mass, node.r_mass = masses
        for branch, *split in zip(branches, state["columns"].tolist(), state["splits"].tolist(), strict=True):
            branch.feature, branch.threshold = split

    def _point(self, values: Floats) -> dict[int, float]:
        return dict(enumerate((0.5 + self._scale.apply(values) / self.tuning.range_z).tolist()))

    def _nodes(self) -> tuple[list[Any], list[Any]]:
        nodes = [node for tree in self._model.trees for node in tree.iter_dfs()]
        return nodes, [node for node in nodes if hasattr(node, "children")]

    def _grow(self, points: Sequence[dict[int, float]], seed: int) -> Any:
        """Fill exactly one of river's reference windows, since it scores everything 0 until then."""
        trees, height = self.tuning.trees, self.tuning.height
        model: Any = anomaly.HalfSpaceTrees(n_trees=trees, height=height, window_size=len(points), seed=seed)
        for point in points:
            model.learn_one(point)
        return model
