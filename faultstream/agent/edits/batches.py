"""The edit of `partial_write`, which halves the batch in a request."""

from collections.abc import Sequence
from typing import Any

from faultstream.agent.calls import Change, matches
from faultstream.agent.edits.parts import Part, read_parts
from faultstream.agent.edits.revision import Note, Revision
from faultstream.agent.edits.roles import Role

_MAX_ATTEMPTS = 5


def halve_batch(document: Any, fields: Sequence[str]) -> tuple[Any, list[Change]]:
    """Halve a list of two or more items: the first that `fields` names, or else the first list of records.

    >>> halve_batch({"tags": ["a", "b"], "rows": [{"n": 1}, {"n": 2}, {"n": 3}]}, [])[0]
    {'tags': ['a', 'b'], 'rows': [{'n': 1}]}
    """
    root = read_parts(document)
    batches = [
        part
        for part in root.walk()
        if _is_batch(part) and (matches(part.field, fields) if fields else part.role is not Role.BOOKKEEPING)
    ]
    if not fields:
        batches.sort(key=lambda part: (_is_in_a_batch(part), part.children[0].is_leaf))
    for batch in batches[:_MAX_ATTEMPTS]:
        items, revision = [child.value for child in batch.children], Revision(root)
        kept = items[: len(items) // 2]
        revision.replace(
            batch, type(batch.value)(kept), [Note(f"{len(items)} items", f"{len(kept)} of them")]
        )
        edited, changes = revision.apply()
        if changes:
            return edited, changes
    return document, []


def _is_batch(part: Part) -> bool:
    """Whether the part is a list of the payload. The content blocks of one message are not a batch."""
    if type(part.value) not in (list, tuple, set, frozenset) or len(part.children) < 2 or part.is_envelope:
        return False
    return not (part.name == "content" and not part.has_own_name)


def _is_in_a_batch(part: Part) -> bool:
    return any(_is_batch(above) for above in part.lineage() if above is not part)
