"""Says what a msgspec type expects at each place of a document."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from msgspec import inspect

Shape = inspect.Type
Record = inspect.StructType | inspect.DataclassType | inspect.TypedDictType
"""A mapping whose keys are faultstream's own or a plug-in's, and not the user's."""

ANYTHING = inspect.AnyType()


@lru_cache(maxsize=256)
def shape_of(schema: object) -> Shape:
    return inspect.type_info(schema)


def forms_of(shape: Shape) -> list[Shape]:
    """Return the members of a union, or the shape itself, without annotations."""
    if isinstance(shape, inspect.Metadata):
        return forms_of(shape.type)
    if isinstance(shape, inspect.UnionType):
        return [form for member in shape.types for form in forms_of(member)]
    return [shape]


def records_of(shape: Shape) -> list[Record]:
    return [form for form in forms_of(shape) if isinstance(form, Record)]


def keywords_of(shape: Shape) -> list[str]:
    """Return the words among which a value must choose. There are none if any text will do."""
    forms = forms_of(shape)
    if any(isinstance(form, inspect.StrType) for form in forms):
        return []
    literals = (form for form in forms if isinstance(form, inspect.LiteralType))
    return [value for form in literals for value in form.values if isinstance(value, str)]


def tag_of(record: Record) -> tuple[str, object] | None:
    """Return the key and the value that select a record from a union, such as ("kind", "cpu")."""
    if isinstance(record, inspect.StructType) and record.tag_field:
        return record.tag_field, record.tag
    return None


def record_for(mapping: Mapping[Any, Any], shape: Shape) -> Record | None:
    """Return the record that a mapping stands for. In a union, the mapping's tag must name it."""
    records = records_of(shape)
    if len(records) == 1:
        return records[0]
    return next((each for each in records if (tag := tag_of(each)) and mapping.get(tag[0]) == tag[1]), None)


def tag_shapes(shape: Shape) -> dict[str, Shape]:
    """Return the key that selects one of a union's records, with its choices, if there is such a key."""
    tags = [tag for record in records_of(shape) if (tag := tag_of(record))]
    return {tags[0][0]: inspect.LiteralType(tuple(str(value) for _, value in tags))} if tags else {}


def field_shapes(record: Record) -> dict[str, Shape]:
    return tag_shapes(record) | {field.encode_name: field.type for field in record.fields}


def item_shape(shape: Shape) -> Shape:
    """Return the shape of a list's items."""
    return next((f.item_type for f in forms_of(shape) if isinstance(f, inspect.CollectionType)), ANYTHING)


def value_shape(shape: Shape) -> Shape:
    """Return the shape of the values in a mapping whose keys are the user's."""
    return next((f.value_type for f in forms_of(shape) if isinstance(f, inspect.DictType)), ANYTHING)


def walk(value: object, shape: Shape, at: str) -> Iterator[tuple[str, object, Shape]]:
    """Yield the path, the value and the shape of each place in a document, parents first."""
    if isinstance(shape, inspect.AnyType):
        return
    yield at, value, shape
    if isinstance(value, Mapping):
        record = record_for(value, shape)
        own = field_shapes(record) if record else tag_shapes(shape)
        for key, each in value.items():
            yield from walk(each, own.get(key) or value_shape(shape), joined(at, key))
    elif isinstance(value, list | tuple):
        for index, each in enumerate(value):
            yield from walk(each, item_shape(shape), f"{at}[{index}]")


def joined(at: str, key: object) -> str:
    return f"{at}.{key}" if at else str(key)
