"""Describes a frame's series names by how they differ from those of the frame before it."""

import hashlib
from collections.abc import Sequence
from typing import Self

import msgspec

Piece = str | tuple[int, int]
"""A name, or the slice `[start, stop]` of the earlier names."""


class Layout(msgspec.Struct, frozen=True):
    """The names of a frame's series, and an id by which later frames refer to them."""

    id: str
    names: tuple[str, ...]

    @classmethod
    def of(cls, names: tuple[str, ...]) -> Self:
        return cls(hashlib.sha256(msgspec.msgpack.encode(names)).hexdigest()[:12], names)


def to_pieces(names: Sequence[str], earlier: Sequence[str]) -> tuple[Piece, ...]:
    """Spell out only the names that are new.

    >>> to_pieces(["a", "b", "new", "d"], earlier=["a", "b", "c", "d"])
    ((0, 2), 'new', (3, 4))
    """
    position_of = {name: position for position, name in enumerate(earlier)}
    pieces: list[Piece] = []
    start = stop = 0
    for name in names:
        position = position_of.get(name)
        if position == stop:
            stop += 1
            continue
        if start < stop:
            pieces.append((start, stop))
        if position is None:
            pieces.append(name)
            start = stop
        else:
            start, stop = position, position + 1
    return (*pieces, (start, stop)) if start < stop else tuple(pieces)


def from_pieces(pieces: Sequence[Piece], earlier: Sequence[str], count: int) -> tuple[str, ...]:
    """Undo `to_pieces`. It stops past `count` names, since a few slices can stand for very many."""
    names: list[str] = []
    for piece in pieces:
        if isinstance(piece, str):
            names.append(piece)
        elif 0 <= piece[0] < piece[1] <= len(earlier):
            names += earlier[piece[0] : piece[1]]
        else:
            raise ValueError(f"the earlier frame has {len(earlier)} series, and no slice {list(piece)}")
        if len(names) > count:
            raise ValueError(f"the frame has more series than its {count} values")
    return tuple(names)
