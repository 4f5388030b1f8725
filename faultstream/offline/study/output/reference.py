"""The headline figures that the study published, and how near ours must come to agree with them.

The values are results by Mateen Ali Anjum, under CC BY 4.0: https://doi.org/10.5281/zenodo.22004603
"""

import math
from dataclasses import dataclass

AUTHOR = "Mateen Ali Anjum"
TITLE = (
    "Machine Learning for Chaos Engineering: A Taxonomy and a Three-Phase Empirical Evaluation "
    "of Fault Selection, Hypothesis Generation, and Impact Detection"
)
DOI = "10.5281/zenodo.22004603"
LICENCE = "CC BY 4.0"

OVERHEAD_PLACE = ("bench-a", "chaos-mesh")
"""The only cluster and tool whose overhead the study reports."""


@dataclass(frozen=True)
class Published:
    """A figure as the study printed it."""

    value: float | str
    tolerance: float = 0.0
    """Half of the last published digit, unless the figure depends on a seed or on the machine."""

    def agrees_with(self, ours: float | str) -> bool:
        """
        >>> Published(0.871, 0.005).agrees_with(0.876), Published("a1, p2").agrees_with("a1")
        (True, False)
        """
        if isinstance(ours, str) or isinstance(self.value, str):
            return ours == self.value
        distance = abs(ours - self.value)
        return distance <= self.tolerance or math.isclose(distance, self.tolerance)


PUBLISHED: dict[int, dict[str, Published]] = {
    1: {
        "Scenarios whose throughput differs": Published("2 of 12"),
        "Which differ": Published("a1, p2"),
        "a1, Chaos Mesh: median rps": Published(77.485, 0.0005),
        "a1, Litmus: median rps": Published(115.59, 0.0005),
        "p2, Chaos Mesh: median rps": Published(119.58, 0.0005),
        "p2, Litmus: median rps": Published(103.845, 0.0005),
        "Scenarios whose p99 differs": Published("7 of 12"),
    },
    2: {
        "Standing overhead, CPU": Published(0.0003, 0.00005),
        "Fault side effect, CPU": Published(0.0093, 0.00005),
        "Standing overhead, Memory (MB)": Published(-0.1087, 0.00005),
        "Fault side effect, Memory (MB)": Published(2.4088, 0.00005),
    },
    3: {
        "Kruskal-Wallis H": Published(24.389, 0.0005),
        "Kruskal-Wallis p": Published(6.674e-5, 5e-9),
        "random: median area": Published(71.5),
        "coverage: median area": Published(39.25),
        "llm-claude: median area": Published(63.5),
        "llm-llama: median area": Published(64.0),
        "llm-mistral: median area": Published(71.0),
    },
    4: {
        "llm-claude": Published(0.469, 0.0005),
        "llm-llama": Published(0.5, 0.0005),
        "llm-mistral": Published(0.519, 0.0005),
        "practitioner_heuristic": Published(0.575, 0.0005),
        "llm-claude, well supported": Published(0.494, 0.0005),
        "llm-llama, well supported": Published(0.5, 0.0005),
        "llm-mistral, well supported": Published(0.528, 0.0005),
        "practitioner_heuristic, well supported": Published(0.583, 0.0005),
    },
    5: {
        "Runs scored": Published(240),
        # The forest and the autoencoder follow their libraries' random streams, and Deep SVDD's training
        # magnifies the rounding of the processor that it runs on.
        "isolation_forest: median AUC": Published(0.871, 0.005),
        "autoencoder: median AUC": Published(0.821, 0.005),
        "deep_svdd: median AUC": Published(0.811, 0.01),
        "ewma: median AUC": Published(0.599, 0.0005),
        "static_threshold: median AUC": Published(0.808, 0.0005),
        "isolation_forest against static rule": Published("better"),
        "autoencoder against static rule": Published("better"),
        "deep_svdd against static rule": Published("better"),
        "ewma against static rule": Published("worse"),
    },
}
"""The figures by component, under the names that `headlines.py` gives to ours."""
