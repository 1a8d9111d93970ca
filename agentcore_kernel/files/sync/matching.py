"""Which lines two texts share. No I/O.

difflib alone takes quadratic time. So lines that are unique in both texts are matched first, in the longest
order that both have, and difflib gets only the small gaps between them.
"""

from bisect import bisect
from collections import Counter
from difflib import Match, SequenceMatcher

# A gap with more pairs of lines than this, and no unique line, is cut in two.
MOST_PAIRS = 40_000
# Nor are unique lines looked for in gaps within gaps for ever.
MOST_DEPTH = 30


class Matcher(SequenceMatcher[str]):
    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for block in _match(self._old, self._new, 0, 0, MOST_DEPTH):
            if blocks and (last := blocks[-1])[:2] == (block.a - last.size, block.b - last.size):
                blocks[-1] = last._replace(size=last.size + block.size)
            elif block.size:
                blocks.append(block)
        return [*blocks, Match(len(self._old), len(self._new), 0)]


def _match(old: list[str], new: list[str], a: int, b: int, depth: int) -> list[Match]:
    """`a` and `b` are where these stretches start."""
    shorter = min(len(old), len(new))
    head = next((count for count in range(shorter) if old[count] != new[count]), shorter)
    tail = next((count for count in range(shorter - head) if old[~count] != new[~count]), shorter - head)
    found, last = [Match(a, b, head)], Match(a + len(old) - tail, b + len(new) - tail, tail)
    old, new, a, b = old[head : len(old) - tail], new[head : len(new) - tail], a + head, b + head
    if not depth or set(old).isdisjoint(new):
        return [*found, last]
    if len(old) * len(new) <= MOST_PAIRS:
        blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        return [*found, *(Match(a + each.a, b + each.b, each.size) for each in blocks), last]
    start = (0, 0)
    for end in [*(_anchors(old, new) or [(len(old) // 2, len(new) // 2)]), (len(old), len(new))]:
        found += _match(old[start[0] : end[0]], new[start[1] : end[1]], a + start[0], b + start[1], depth - 1)
        start = end
    return [*found, last]


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The places of unique lines, by patience sorting."""
    in_old, in_new, places = Counter(old), Counter(new), {line: place for place, line in enumerate(new)}
    tops: list[int] = []
    before: dict[int, tuple[int, int | None]] = {}
    for place, line in enumerate(old):
        if in_old[line] == in_new[line] == 1:
            pile = bisect(tops, other := places[line])
            before[other] = place, tops[pile - 1] if pile else None
            tops[pile : pile + 1] = [other]
    anchors, top = [], tops[-1] if tops else None
    while top is not None:
        anchors.append((before[top][0], top))
        top = before[top][1]
    return anchors[::-1]
