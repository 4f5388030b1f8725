"""The template settings that every page shares."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from faultstream.reports import axis, timeline
from faultstream.version import __version__


def page_environment(package: str) -> Environment:
    """Find templates in the package, and then here, beside the shared frame and style sheet."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(axis=axis, timeline=timeline, version=__version__)  # The frame needs these.
    return environment
