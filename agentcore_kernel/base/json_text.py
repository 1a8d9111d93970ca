"""JSON as text for a person. Indenting makes deep JSON many times larger, so that stays on one line."""

import json
from itertools import chain
from typing import Any

MOST_DEPTH = 20


def is_shallow(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MOST_DEPTH):
        parts = chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        level = [part for part in parts if isinstance(part, dict | list)]
    return not level


def readable(value: Any, allow_nan: bool = True) -> str:
    return json.dumps(value, indent=2 if is_shallow(value) else None, ensure_ascii=False, allow_nan=allow_nan)
