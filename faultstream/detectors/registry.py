"""Builds detectors by name. A name may also set fields of the detector's `Tuning`: `ewma:alpha=0.5`."""

from collections.abc import Iterable
from importlib.util import find_spec

from msgspec import structs

from faultstream.detectors.base import Detector
from faultstream.documents import convert, respelled
from faultstream.errors import InputError
from faultstream.registry import Registry

CLOCK = "clock"
"""The name of the control detector. Its score is the elapsed time, which shows what drift alone achieves."""

DETECTORS: Registry[Detector] = Registry(
    noun="detector",
    base=Detector,
    group="faultstream.detectors",
    built_in={
        "default": "faultstream.detectors.default.detector:DefaultDetector",
        "ewma": "faultstream.detectors.ewma:Ewma",
        "isolation_forest": "faultstream.detectors.isolation_forest:IsolationForest",
        "autoencoder": "faultstream.detectors.autoencoder:Autoencoder",
        "deep_svdd": "faultstream.detectors.deep_svdd:DeepSvdd",
        "static_threshold": "faultstream.detectors.static_threshold:StaticThreshold",
        "half_space_trees": "faultstream.detectors.half_space_trees:HalfSpaceTrees",
        "robust_z": "faultstream.detectors.robust_z:RobustZ",
        CLOCK: "faultstream.detectors.clock:Clock",
    },
)


def available() -> tuple[str, ...]:
    """Name the built-in detectors that can run here, then the plug-ins."""
    return tuple(name for name in DETECTORS.names() if not _lacks_torch(name))


def canonical(name: str) -> str:
    """Return the name that a detector's outputs go by, or raise `InputError` if it cannot run.

    >>> canonical("Isolation-Forest"), canonical("EWMA:alpha=0.5")
    ('isolation_forest', 'ewma:alpha=0.5')
    """
    key, parameters = _parse(name)
    if parameters:
        create(name)
    return ":".join([key, *map("=".join, sorted(parameters.items()))])


def expand(written: Iterable[str]) -> tuple[str, ...]:
    """Return each detector once. An item may be `all`, or several names with commas between them."""
    names: list[str] = []
    for name in (name.strip() for listed in written for name in listed.split(",")):
        names += available() if name == "all" else (canonical(name),)
    return tuple(dict.fromkeys(names))


def create(name: str) -> Detector:
    """Build a detector, ready for `fit` or `restore`."""
    key, parameters = _parse(name)
    detector_class = DETECTORS.load(key)
    try:
        detector = detector_class()
    except Exception as error:  # A plug-in may raise anything.
        raise InputError(f"detector {key!r} cannot be built: {type(error).__name__}: {error}") from error
    if parameters:
        tuning, origin = type(detector.tuning), f"detector {name!r}"
        fields = structs.asdict(detector.tuning) | respelled(parameters, tuning, origin)
        detector.tuning = convert(fields, tuning, origin)
    return detector


def _parse(name: str) -> tuple[str, dict[str, str]]:
    key, *settings = name.strip().split(":")
    if _lacks_torch(key := DETECTORS.canonical(key)):
        raise InputError(f'detector {key!r} needs PyTorch; in the project folder, run pip install ".[deep]"')
    return key, dict(setting.partition("=")[::2] for setting in settings)


def _lacks_torch(name: str) -> bool:
    return name in ("autoencoder", "deep_svdd") and find_spec("torch") is None
