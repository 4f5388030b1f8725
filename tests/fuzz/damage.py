"""Seeded damage to JSON documents, which keeps them JSON so that it gets past the parser."""

import copy
import random

NUMBERS = [0, -1, 1e-9, 5e-324, 1e9, 1.7e12, 2e11, -6e10, 1e20, 1.7e308, -1.7e308, 2**31, 2**63, 10**30]
TEXTS = ["", " ", "*", "{", 'a{b="', "a{}", '"\\\n', "\0", "../x", "=1+1", "[/b]", "<b>", "é💥", "x" * 70_000]
OTHERS = [None, True, [], {}, [[]], [None], {"": None}]


def places(document, path=()):
    """The path to every value. Of a list's items, the first three stand for the rest."""
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(min(3, len(document))):
            yield (*path, key)
            yield from places(document[key], (*path, key))


def damaged(document, seed):
    """Return a copy with one value replaced, removed or repeated, and a description of that change."""
    chance, document = random.Random(seed), copy.deepcopy(document)
    *parents, key = path = chance.choice(list(places(document)))
    holder = document
    for parent in parents:
        holder = holder[parent]
    old, draw = holder[key], chance.random()
    if draw < 0.1:
        del holder[key]
        return document, f"{path} removed"
    if draw < 0.2 or isinstance(old, bool):
        new = chance.choice(OTHERS + NUMBERS + TEXTS)
    elif isinstance(old, list):
        new = chance.choice([[], old * 2, old[::-1], old[1:]])
    elif isinstance(old, dict):
        new = dict(zip(chance.sample(TEXTS, len(TEXTS)), old.values(), strict=False))
    else:
        new = chance.choice(TEXTS if isinstance(old, str) else NUMBERS)
    holder[key] = new
    return document, f"{path} = {new!r:.60}"
