"""Spells the keys in the parts of an experiment whose types depend on other keys, or on plug-ins.

Merging files, hashing them and leaving out their secrets all go by the keys' names, so this comes first.
"""

from pathlib import Path
from typing import Any, get_args

from faultstream.documents import respelled
from faultstream.experiments.plugins import respelled_parameters, respelled_source, source_kind
from faultstream.experiments.spec import Document
from faultstream.injectors import INJECTORS
from faultstream.producers.prometheus.queries import QueryEntry


def with_respelled_entries(documents: list[Document], path: Path) -> list[Document]:
    """Respell the queries, sources and injectors of files that extend each other, given the base first."""
    kinds: dict[str, str] = {}  # One file may give a source's kind, and another its parameters.
    for sources in (document.get("sources") for document in documents):
        for name, entry in sources.items() if isinstance(sources, dict) else ():
            kinds[name] = source_kind(entry, kinds.get(name, str(name)), path, f"sources.{name}")
    return [_with_respelled_entries(document, kinds, path) for document in documents]


def _with_respelled_entries(document: Document, kinds: dict[str, str], path: Path) -> Document:
    document = dict(document)
    if isinstance(telemetry := document.get("telemetry"), dict) and "queries" in telemetry:
        queries = respelled(telemetry["queries"], dict[str, QueryEntry], str(path), "telemetry.queries")
        document["telemetry"] = telemetry | {"queries": queries}
    if isinstance(injectors := document.get("injector"), dict):
        document["injector"] = {
            name: respelled_parameters(each, INJECTORS, str(name), path, f"injector.{name}")
            for name, each in injectors.items()
        }
    if isinstance(sources := document.get("sources"), dict):
        document["sources"] = {
            name: respelled_source(each, kinds[name], path, f"sources.{name}")
            for name, each in sources.items()
        }
    return document


def respelled_fault(written: object, kinds: Any, path: Path, at: str) -> Any:
    """Respell a fault of one of the `kinds`, and its `ramp`, whose keys name other keys of the fault."""
    fault = respelled(written, kinds, str(path), at)
    if isinstance(fault, dict) and isinstance(ramp := fault.get("ramp"), dict):
        own = [each for each in get_args(kinds) if each.__struct_config__.tag == fault.get("kind")]
        return fault | {"ramp": respelled(ramp, own[0], str(path), f"{at}.ramp")} if own else fault
    return fault
