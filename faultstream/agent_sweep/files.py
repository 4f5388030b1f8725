"""Loads the agent and the tasks that `faultstream agent sweep` is given, from a Python or a YAML file."""

import importlib.util
import re
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from faultstream.agent_sweep.agents import FunctionAgent, SweptAgent
from faultstream.agent_sweep.attempt import ClaimReader
from faultstream.agent_sweep.programs import load_programs
from faultstream.agent_sweep.tasks import Task, listed
from faultstream.errors import InputError


@dataclass(frozen=True)
class Subject:
    """What a file gives a sweep."""

    agent: SweptAgent
    name: str
    tasks: list[Task]
    claim: ClaimReader | None = None


def load_subject(reference: str) -> Subject:
    """Load FILE.yaml, FILE.py with its function `agent`, or FILE.py:FUNCTION."""
    if not (found := re.fullmatch(r"(?s)(.*\.py)(?::(\w+))?", reference)):
        program, tasks = load_programs(Path(reference))
        return Subject(program, program.name, tasks)
    path, function = Path(found[1]), found[2] or "agent"
    names = vars(_imported(path))
    if function not in names:
        raise InputError(
            f'{path}: defines no "{function}"; name the agent\'s function, as in {path}:FUNCTION'
        )
    if (given := names.get("tasks", names.get("TASKS"))) is None:
        raise InputError(f'{path}: defines no "tasks"; write tasks = [Task(PROMPT, check=FUNCTION)]')
    try:
        agent = FunctionAgent(names[function])
        return Subject(agent, found[2] or path.stem, listed(given, agent.secrets), names.get("claim"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _imported(path: Path) -> ModuleType:
    """Import a file that can import its neighbours and the working folder's packages, as a test can."""
    if not path.is_file():
        raise InputError(f"{path}: is not a file")
    sys.path[:0] = [str(path.parent.resolve()), str(Path.cwd())]
    # A check must see the same module, and so the same state, as a neighbour that imports the file by name.
    name = f"swept_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == spec.origin
        ]
        place = f"{path}: line {lines[-1]}" if lines else path
        raise InputError(f"{place}: cannot be imported: {type(error).__name__}: {error}") from error
    return module
