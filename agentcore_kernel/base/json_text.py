"""JSON as text for a person. Indenting makes deep JSON many times larger, so that stays on one line."""

import json
from itertools import chain
from typing import Any

MOST_DEPTH = 20
MOST_INDENTATION = 1_000_000


def count_levels(value: Any) -> list[int]:
    """How many values there are at each depth, down to one past the most."""
    counts, level = list[int](), [value]
    while (nests := [each for each in level if isinstance(each, dict | list)]) and len(counts) <= MOST_DEPTH:
        level = list(chain.from_iterable(each.values() if isinstance(each, dict) else each for each in nests))
        counts.append(len(level))
    return counts


def readable(value: Any, allow_nan: bool = True) -> str:
    counts = count_levels(value)
    indentation = sum(2 * depth * count for depth, count in enumerate(counts, 1))
    is_indented = len(counts) <= MOST_DEPTH and indentation <= MOST_INDENTATION
    return json.dumps(value, indent=2 if is_indented else None, ensure_ascii=False, allow_nan=allow_nan)
