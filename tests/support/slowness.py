"""Finds the tests that start a server or a command, by following the names that their code uses."""

import functools
import inspect
import types

from tests.support.command import faultstream
from tests.support.services import running

_STARTERS = {inspect.unwrap(running), faultstream}


def starts_a_process(item, conftests):
    """Whether a test or one of its fixtures can reach `running` or `faultstream`.

    A parameter whose value is a fixture's name counts as that fixture, for `request.getfixturevalue`.
    """
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = [*item.fixturenames, *(value for value in parameters if isinstance(value, str))]
    modules = [item.module, *(module for folder, module in conftests if item.path.is_relative_to(folder))]
    fixtures = [vars(module).get(name) for module in modules for name in names]
    return any(map(_reaches_a_starter, _own_code([item.function, *fixtures])))


@functools.cache
def _reaches_a_starter(start):
    seen, waiting = set(), {start}
    while waiting and not waiting & _STARTERS:
        seen |= waiting
        waiting = {used for each in waiting for used in _used_by(each)} - seen
    return bool(waiting)


@functools.cache
def _used_by(code):
    if inspect.isclass(code):
        return _own_code([*vars(code).values(), *code.__bases__])
    return _own_code(code.__globals__.get(name) for name in _names_in(code.__code__))


def _names_in(code):
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _own_code(objects):
    """The functions and classes among these that the tests define, without their decorators."""
    unwrapped = (inspect.unwrap(each) for each in objects if callable(each))
    found = (each for each in unwrapped if inspect.isfunction(each) or inspect.isclass(each))
    return [each for each in found if each.__module__.startswith("tests.")]
