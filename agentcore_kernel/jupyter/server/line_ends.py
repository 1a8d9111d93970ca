"""Keeps a file's mixed line ends, which JupyterLab's editor makes all alike."""

import re
from collections import Counter
from difflib import SequenceMatcher

_LINE_END = re.compile(r"(\r\n|\r|\n)")


def with_line_ends_of(old: str, new: str) -> str:
    """A line that was there keeps its end, and a new one gets the most common."""
    old_parts, new_parts = _LINE_END.split(old), _LINE_END.split(new)
    old_lines, old_ends, new_lines = old_parts[:-1:2], old_parts[1::2], new_parts[:-1:2]
    if len(counts := Counter(old_ends)) < 2:
        return new
    ends = [counts.most_common(1)[0][0]] * len(new_lines)
    for _, old_start, old_stop, start, stop in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        kept = min(old_stop - old_start, stop - start)
        ends[start : start + kept] = old_ends[old_start : old_start + kept]
    new_parts[1::2] = ends
    return "".join(new_parts)
