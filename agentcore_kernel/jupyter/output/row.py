"""One row of a terminal."""

import unicodedata
from itertools import groupby

from agentcore_kernel.jupyter.output.styles import RESET, opening


def as_cells(text: str) -> list[str]:
    """A cell for each column. A wide character's second is empty, and a combining one shares a cell."""
    if text.isascii():
        return list(text)
    cells: list[str] = []
    for character in text:
        if cells and unicodedata.category(character) in ("Mn", "Me", "Cf"):
            cells[-1 if cells[-1] else -2] += character
        else:
            cells += [character, ""] if unicodedata.east_asian_width(character) in "WF" else [character]
    return cells


class Row:
    def __init__(self) -> None:
        self.cells: list[str] = []
        self._styles: list[str] = []
        # Whether its line goes on in the next row.
        self.wraps = False

    def put(self, start: int, cells: list[str], style: str) -> None:
        end, missing = start + len(cells), start - len(self.cells)
        self.cells += " " * missing
        self._styles += [""] * missing
        self._split_at(start)
        self._split_at(end)
        self.cells[start:end], self._styles[start:end] = cells, [style] * len(cells)

    def erase(self, start: int, end: int) -> None:
        if end < len(self.cells):
            self.put(start, [" "] * (end - start), "")
        else:
            self.delete(start, end)
            self.wraps = False

    def delete(self, start: int, end: int) -> None:
        self._split_at(start)
        self._split_at(end)
        del self.cells[start:end], self._styles[start:end]

    def text(self) -> str:
        parts, done = [], 0
        for style, run in groupby(self._styles):
            start, done = done, done + len(list(run))
            parts.append(opening(style) + "".join(self.cells[start:done]) + (RESET if style else ""))
        return "".join(parts)

    def _split_at(self, column: int) -> None:
        """A wide character or a tab that is cut in two becomes spaces."""
        cells, start, end = self.cells, column, column
        while end < len(cells) and not cells[end]:
            end += 1
        if end > column:
            while start and not cells[start]:
                start -= 1
            cells[start:end] = " " * (end - start)
