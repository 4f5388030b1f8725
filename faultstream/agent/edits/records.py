"""Opens records, such as Pydantic models and dataclasses, but not the fields that they hide.

LangChain and the OpenAI Agents SDK give the model a record's `str`, and pydantic-ai and MCP give it JSON by
alias. A wrapped function cannot know which it serves, so a field counts only if both would show it.
"""

import copy
import dataclasses
import functools
import inspect
import sys
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import msgspec

from faultstream.agent.edits.container import Container

_OWNERS_METHODS = ("__del__", "__enter__", "__aenter__", "__copy__", "close")


class Record(Container):
    may_hide = True

    def __init__(self, value: Any, names: Mapping[str, str]) -> None:
        """`names` gives each visible attribute's name in JSON."""
        super().__init__(value, {key: getattr(value, key) for key in names})
        self._names = names

    def name(self, key: Any) -> str:
        return self._names[key]

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        copied = copy.copy(self.value)
        # Writing to the dict skips validators, frozen checks, and an ORM's tracking of changes.
        attributes = getattr(copied, "__dict__", {})
        for key in list(attributes):
            if isinstance(getattr(type(copied), key, None), functools.cached_property):
                del attributes[key]
        for key, value in values.items():
            if key in attributes:
                attributes[key] = value
            elif key in (getattr(copied, "__pydantic_extra__", None) or ()):
                copied.__pydantic_extra__[key] = value
            elif isinstance(copied, msgspec.Struct):
                msgspec.structs.force_setattr(copied, key, value)
            else:
                object.__setattr__(copied, key, value)
        return copied

    def reshaped(self, values: Mapping[Any, Any], names: Mapping[Any, str]) -> Any:
        for text in {str(self.value), repr(self.value)}:
            if not all(f"{key}=" in text for key in self.members):
                raise ValueError("a dict would show fields that the record's own text does not")
        return {names.get(key, name): value for key, name, value in self._shown(values)}

    def _shown(self, values: Mapping[Any, Any]) -> list[tuple[str, str, Any]]:
        return [(key, self._names[key], values.get(key, value)) for key, value in self.members.items()]


class PydanticModel(Record):
    def __init__(self, value: Any) -> None:
        model = type(value)
        names = {
            key: field.serialization_alias or field.alias or key
            for key, field in model.model_fields.items()
            if field.repr and not _is_excluded(field, getattr(value, key))
        }
        super().__init__(value, names | {key: key for key in value.model_extra or ()})
        self.is_transparent = model.__pydantic_root_model__

    def texts(self, value: Any, *, nested: bool) -> list[str]:
        texts = super().texts(value, nested=nested)
        try:
            return [*texts, value.model_dump_json(by_alias=True, warnings=False)]
        except ValueError:  # A model that has no JSON can reach a model only as its `str`.
            return texts

    def reshaped(self, values: Mapping[Any, Any], names: Mapping[Any, str]) -> Any:
        return values["root"] if self.is_transparent else super().reshaped(values, names)

    def _shown(self, values: Mapping[Any, Any]) -> list[tuple[str, str, Any]]:
        """Add the computed fields, and respect serializers, which may mask a value or leave it out."""
        dumped = self.value.model_dump(by_alias=True, warnings=False)
        shown = []
        for key, name, value in super()._shown(values):
            if _dumped(self.members[key]) == dumped[name]:
                shown.append((key, name, value))
            elif key in values:
                raise ValueError("a serializer decides what the model reads of this field")
            else:
                shown.append((key, name, dumped[name]))
        computed = type(self.value).model_computed_fields.items()
        names = [(key, field.alias or key) for key, field in computed if field.repr]
        return shown + [(key, name, dumped[name]) for key, name in names]


def open_record(value: Any) -> Record | None:
    kind = type(value)
    if hasattr(kind, "__pydantic_root_model__"):
        return PydanticModel(value)
    if isinstance(value, msgspec.Struct):
        return Record(value, dict(zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True)))
    if dataclasses.is_dataclass(kind):
        return Record(value, _dataclass_names(value))
    if hasattr(kind, "__attrs_attrs__"):
        return Record(value, {field.name: field.name for field in kind.__attrs_attrs__ if field.repr})
    if isinstance(value, SimpleNamespace) or _is_plain_data(value):
        return Record(value, {key: key for key in vars(value)})
    return None


def _is_plain_data(value: Any) -> bool:
    """Whether an object writes its own text from public attributes, and owns nothing to close."""
    kind = type(value)
    has_text = inspect.isfunction(kind.__repr__) or inspect.isfunction(kind.__str__)
    if not has_text or callable(value) or any(hasattr(kind, name) for name in _OWNERS_METHODS):
        return False
    names = getattr(value, "__dict__", ())
    return bool(names) and not any(name.startswith("_") for name in names)


def _dataclass_names(value: Any) -> dict[str, str]:
    """Name a dataclass's visible fields. Those of a Pydantic dataclass may have aliases or be excluded."""
    details = getattr(value, "__pydantic_fields__", {})
    names = {}
    for field in dataclasses.fields(value):
        detail = details.get(field.name)
        if field.repr and not (detail and _is_excluded(detail, getattr(value, field.name))):
            names[field.name] = (detail and (detail.serialization_alias or detail.alias)) or field.name
    return names


def _is_excluded(field: Any, value: Any) -> bool:
    condition = getattr(field, "exclude_if", None)
    return bool(field.exclude or (condition and condition(value)))


def _dumped(value: Any) -> Any:
    """Dump a value as Pydantic would outside a model. Pydantic is loaded, since we hold one of its models."""
    return _serializer().to_python(value, by_alias=True, warnings=False)


@functools.cache
def _serializer() -> Any:
    return sys.modules["pydantic_core"].SchemaSerializer({"type": "any"})
