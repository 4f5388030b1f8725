"""An environment of its own for Quix Streams, with the same releases as ours of what both use."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.streams.processes import ROOT

_VENV = ROOT / ".cache" / "quixstreams"
_SHARED = ("numpy", "scipy", "msgspec", "chardet", "pyyaml")


def python() -> Path:
    """Make the environment unless it is there, and return its interpreter."""
    requirements = ["quixstreams==3.28.1", *(f"{name}=={version(name)}" for name in _SHARED)]
    interpreter, stamp = _VENV / "bin" / "python", _VENV / " ".join(requirements)
    if not stamp.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", _VENV], check=True)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
        subprocess.run([interpreter, *install, *requirements], check=True)
        stamp.touch()
    return interpreter
