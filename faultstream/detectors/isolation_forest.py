"""The `isolation_forest` detector (Liu, Ting and Zhou, ICDM 2008), with an extra rule for constant series."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble

from faultstream.detectors import Assessment, Baseline, Detector, State, Window
from faultstream.detectors.base import SKLEARN_LOCK, Columns, Count, Floats, Indices, Mask
from faultstream.detectors.robust_z import ZTuning
from faultstream.detectors.scales import StandardScale


class ForestTuning(ZTuning, frozen=True):
    """The parameters of `IsolationForest`. A constant count has changed if its z-score exceeds `noise_z`."""

    trees: Count = 100


class IsolationForest(Detector):
    """Scores a window by how few random splits set it apart from the baseline, from 0 to 1.

    No tree splits on a column that was constant ("flat") in the baseline. To cover those, the score rises
    by 1 if a flat count, such as restarts or replicas, has changed.
    """

    tuning: ForestTuning = ForestTuning()

    def fit(self, baseline: Baseline) -> None:
        self._scale = StandardScale.fit(baseline.values)
        rows = self._scale.apply(baseline.values)
        self._forest = Forest.grow(rows, baseline.seed, self.tuning.trees)
        # Only whole numbers qualify. Others are flat by chance, and a change would hold an alert open.
        is_count = np.mean(baseline.values == np.floor(baseline.values), axis=0) > 0.5
        self._flat: Mask = is_count & (np.ptp(rows, axis=0) == 0)

    def assess(self, window: Window) -> Assessment:
        row = self._scale.apply(window.values)
        return Assessment(self._forest.score(row) + float(self._moved(row).any()))

    def learn(self, window: Window, alarming: bool) -> None:
        # A column that moves while all is well, as in the held-out windows, was not flat after all.
        if not alarming:
            self._flat = self._flat & ~self._moved(self._scale.apply(window.values))

    def threshold(self, held_out: Floats) -> float:
        """Derive the threshold from the forest's scores alone, capped at 1 so a changed flat count alerts."""
        return min(super().threshold(np.where(held_out > 1, held_out - 1, held_out)), 1.0)

    def keep(self, kept: Indices, columns: Columns) -> None:
        self._scale = self._scale.keep(kept)

    def snapshot(self) -> State:
        return {"scale": asdict(self._scale), "forest": asdict(self._forest), "flat": self._flat}

    def restore(self, state: State) -> None:
        self._scale = StandardScale.restore(state["scale"])
        self._forest = Forest(**state["forest"])
        self._flat = state["flat"]

    def _moved(self, row: Floats) -> Mask:
        return self._flat & (np.abs(row) > self.tuning.noise_z)


@dataclass(frozen=True)
class Forest:
    """The nodes of a fitted forest in flat arrays. A leaf is its own child, so all trees are walked in step.

    scikit-learn spends milliseconds on a call however few its rows are. These arrays give the same score for
    one row in tens of microseconds, and can be stored without a pickle.
    """

    roots: NDArray[np.int32]
    children: NDArray[np.int32]
    """For each node, the indices of its left and right children."""
    column: NDArray[np.int32]
    value: Floats
    """For a branch, where it splits its column. For a leaf, its path length over the average one."""
    height: int

    @classmethod
    def grow(cls, rows: Floats, seed: int, count: int) -> Self:
        with SKLEARN_LOCK:
            model = ensemble.IsolationForest(n_estimators=count, random_state=seed % 2**32).fit(rows)
        trees = [estimator.tree_ for estimator in model.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)

        children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
        leaf = children[:, 0] < 0
        children += np.repeat(roots, sizes)[:, None]
        children[leaf] = np.flatnonzero(leaf)[:, None]

        depth = np.concatenate([tree.compute_node_depths() - 1 for tree in trees])
        path = depth + _average_path(np.concatenate([tree.n_node_samples for tree in trees]))
        average = _average_path(np.array([max(model.max_samples_, 2)]))
        return cls(
            roots=roots,
            children=children.astype(np.int32),
            column=np.where(leaf, 0, np.concatenate([tree.feature for tree in trees])).astype(np.int32),
            value=np.where(leaf, path / average, np.concatenate([tree.threshold for tree in trees])),
            height=int(depth.max()),
        )

    def score(self, row: Floats) -> float:
        """Return a score above 0 and up to 1; about 0.5 or less is ordinary."""
        rounded = row.astype(np.float32)  # scikit-learn splits float32 values.
        nodes = self.roots
        for _ in range(self.height):
            right = rounded.take(self.column.take(nodes)) > self.value.take(nodes)
            nodes = self.children.take(2 * nodes + right)
        return float(2.0 ** -self.value.take(nodes).mean())


def _average_path(rows: NDArray[np.intp]) -> Floats:
    """Return how many more splits it takes, on average, to isolate one among so many rows."""
    many = np.maximum(rows, 3)
    return np.where(rows > 2, 2 * (np.log(many - 1) + np.euler_gamma - (many - 1) / many), rows - 1)
