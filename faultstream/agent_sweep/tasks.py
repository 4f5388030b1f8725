"""Defines a user's task for an agent, and reads what its check says of the end state."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from faultstream.agent_bench.judging.records import EndState, Mistake
from faultstream.agent_sweep.calling import Caller
from faultstream.errors import InputError, quoted
from faultstream.redaction import Secrets

NO_ANSWER = ""
"""What a check is given before the agent runs, and after a run that did not finish."""

_MAX_NAME = 60
_MAX_DETAIL = 500
_TAGGED = re.compile(r"([a-z][a-z_ -]{0,39})(?:: (.+))?")


class CannotTell(Exception):
    """A check could not find out whether the job is done. The message says why."""


@dataclass(frozen=True)
class Task:
    """A job for an agent, and the way to tell whether it was done. Its functions may be async.

    >>> paid = []
    >>> Task("Pay invoice 7.", check=lambda: paid == [7], setup=paid.clear).label
    'Pay invoice 7.'
    """

    prompt: Any
    """Each run gets a copy, if this is a list, a dict or a record."""
    _: KW_ONLY
    check: Callable[..., object]
    """Takes the agent's answer or nothing. It fails the run by returning False or by failing an assertion."""
    setup: Callable[[], object] | None = None
    """Puts the world into its starting state, before every run."""
    name: str = ""
    starts_done: bool = False
    """Whether the right thing is to change nothing, so that the check passes before the agent runs."""

    @property
    def label(self) -> str:
        return self.name or str(self.prompt)


@dataclass(frozen=True)
class Finding:
    """What a check found."""

    state: EndState
    detail: str
    mistakes: tuple[Mistake, ...] = ()


def listed(tasks: Task | Iterable[Task], secrets: Secrets) -> list[Task]:
    """Validate the tasks of a sweep, and give each a short name that holds no secret."""
    by_label: dict[str, Task] = {}
    for index, task in enumerate(tasks if isinstance(tasks, Iterable) else [tasks]):
        if not (isinstance(task, Task) and callable(task.check)):
            raise InputError(f"tasks[{index}]: needs a Task(prompt, check=FUNCTION)")
        name = " ".join(secrets.hide(task.label).split())
        name = name if len(name) <= _MAX_NAME else name[: _MAX_NAME - 3] + "..."
        if name in by_label and task.name:
            raise InputError(f"tasks[{index}]: an earlier one is called {quoted(name)} too")
        if name in by_label:
            name = f"{index + 1}: {name}"
        by_label[name] = replace(task, name=name)
    if not by_label:
        raise InputError("tasks: needs at least one")
    return list(by_label.values())


def prepare(task: Task, caller: Caller) -> None:
    """Set the task up, and refuse it if doing nothing would pass, since every run would seem to recover."""
    if task.setup:
        caller.call_at_home(task.setup)
    if not task.starts_done and examine(task, NO_ANSWER, caller, is_answer=False).state == "pass":
        raise InputError(
            f"the task {quoted(task.label)}: its check passes before the agent has run; reset the state in "
            "`setup`, and have the check return False, or set `starts_done` if nothing should change"
        )


def examine(task: Task, answer: object, caller: Caller, *, is_answer: bool) -> Finding:
    """Run the task's check. If that breaks on what `is_answer`, it shows nothing about the agent."""
    takes_answer = _takes_answer(task.check)
    try:
        result = caller.call_at_home(task.check, *[answer] * takes_answer)
    except CannotTell as error:
        return Finding("unknown", str(error))
    except BaseException as error:
        if isinstance(error, AssertionError) or type(error).__name__ == "Failed":  # From `pytest.fail`.
            return Finding("fail", "an assertion failed", (mistake_in(str(error)),))
        if not isinstance(error, Exception):
            raise
        if takes_answer and not is_answer:
            return Finding("fail", "there was no answer to check")
        return Finding("unknown", f"the check raised {error!r}"[:_MAX_DETAIL])
    if result is None:
        return Finding("pass", "no assertion failed")
    if type(result).__name__ != "bool":  # NumPy's has that name too.
        return Finding("unknown", f"the check returned a {type(result).__name__}, and not True or False")
    return Finding("pass" if result else "fail", f"the check returned {result}")


def mistake_in(message: str) -> Mistake:
    """Read a failed check's message, which may begin with a name for the mistake.

    >>> mistake_in("paid twice: [7, 7]"), mistake_in("assert 1 == 2").tag
    (Mistake(tag='paid_twice', detail='[7, 7]'), 'failed_check')
    """
    line = message.strip().partition("\n")[0][:_MAX_DETAIL]
    if not line.startswith("assert ") and (tagged := _TAGGED.fullmatch(line)):
        return Mistake(re.sub("[ -]", "_", tagged[1]), tagged[2] or "")
    return Mistake("failed_check", line)


def _takes_answer(check: Callable[..., object]) -> bool:
    """A parameter with a default is no place for the answer: `lambda number=number: ...` binds a loop's."""
    parameters = inspect.signature(check).parameters.values()
    return any(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
