"""As much of a terminal as progress bars need. No I/O."""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby

from agentcore_kernel.base.sequences import COLOUR, SEQUENCE

RESET = "\x1b[0m"

_CODE = re.compile(r"[34]8;5;\d{1,3}|[34]8;2(?:;\d{1,3}){3}|[^;]+|(?<![^;])")
# The attributes that each of these codes turns off.
_OFF = {22: (1, 2), 23: (3,), 24: (4,), 25: (5, 6), 27: (7,), 28: (8,), 29: (9,), 39: (38,), 49: (48,)}

# What can change text that has been written, or leave the cursor away from its end.
MOVES = re.compile(
    r"[\r\x08\x1b](?:(?<!\x1b)|[78M]|\[(?:[0-9;]*[A-HJLMPXdfrsu]|[12]K|\?(?:1049|1047|47)[hl]))"
)

_TOKEN = re.compile(f"([\t\n]|{SEQUENCE.pattern})")
_COMMAND = re.compile(r"\x1b\[(\d{0,9})(?:;(\d{0,9}))?([A-Za-z])")
_OTHER_SCREEN = re.compile(r"\x1b\[\?(?:1049|1047|47)([hl])")
TAB = 8


@lru_cache(1024)
def restyled(style: str, codes: str) -> str:
    """A style is the codes that set colours and other attributes, such as "1;31"."""
    attributes: dict[int, str] = {}
    for code in _CODE.findall(f"{style};{codes}"):
        number = int(re.split("[;:]", code)[0].lstrip("0")[:4] or 0)
        if number == 0:
            attributes.clear()
        elif number in _OFF:
            attributes = {key: value for key, value in attributes.items() if key not in _OFF[number]}
        elif number < 10:
            attributes[number] = str(number)
        elif number // 10 in (3, 9, 4, 10):
            attributes[38 if number // 10 in (3, 9) else 48] = code[:24]
    return ";".join(attributes.values())


def opening(style: str) -> str:
    return f"\x1b[{style}m" if style else ""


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


class Canvas:
    """The screen is the last of its rows. Those above it have scrolled off, and are final."""

    def __init__(self, columns: int, height: int) -> None:
        self.style = ""
        # Whoever reads this may clear it.
        self.has_gone_up = False
        self._columns, self._height = max(columns, 2), height
        self._rows = [Row()]
        # The first row of the screen, and the cursor. At the right edge, its column is one too many.
        self._top = self._y = self._x = 0
        self._saved: tuple[int, int] | None = None
        # The screen's last row that scrolls. Below it, as in apt's status bar, nothing is kept.
        self._last_row = height - 1
        self._aside: Row | None = None
        # While a full-screen program draws: the row where it began, and the screen's first before that.
        self._covered: tuple[int, int] | None = None

    @property
    def is_at_rest(self) -> bool:
        """Whether it is just as if its text had been printed without any move."""
        is_at_end = self._y == self._end() - 1 and self._x == len(self._rows[self._y].cells)
        return is_at_end and not (self._saved or self._covered) and self._last_row == self._height - 1

    @property
    def scrolled_rows(self) -> int:
        return self._covered[1] if self._covered else self._top

    def lines(self) -> list[str]:
        """The last is unfinished, and may be empty."""
        *above, last = self._rows[: self._end()]
        return ("".join(row.text() + ("" if row.wraps else "\n") for row in above) + last.text()).split("\n")

    def drop_scrolled(self) -> int:
        """Forgets the whole lines that have scrolled off, and returns how many they were."""
        count = min(self.scrolled_rows, self._end() - 1)
        while count and self._rows[count - 1].wraps:
            count -= 1
        dropped, self._rows = self._rows[:count], self._rows[count:]
        self._top, self._y = self._top - count, self._y - count
        self._covered = self._covered and (self._covered[0] - count, self._covered[1] - count)
        return sum(not row.wraps for row in dropped)

    def draw(self, text: str) -> None:
        for index, part in enumerate(_TOKEN.split(text)):
            if index % 2:
                self._obey(part)
            elif part:
                self._print(as_cells(part))

    @property
    def _row(self) -> Row:
        return self._aside or self._rows[self._y]

    def _end(self) -> int:
        end = len(self._rows)
        while end > self._y + 1 and not self._rows[end - 1].cells:
            end -= 1
        return end

    def _print(self, cells: list[str]) -> None:
        done = 0
        while done < len(cells):
            end = done + self._columns - self._x
            # A wide character is not cut in two.
            end -= done < end < len(cells) and not cells[end]
            if end > done:
                self._row.put(self._x, cells[done:end], self.style)
                self._x, done = self._x + len(cells[done:end]), end
            else:
                self._row.wraps = True
                self._new_line()

    def _new_line(self) -> None:
        self._x, self._aside, self._y = 0, None, self._y + 1
        self._top = max(self._top, self._y - self._last_row)
        self._rows += [Row() for _ in range(self._y + 1 - len(self._rows))]

    def _go(self, row: int, column: int) -> None:
        """Both count from 0, on the screen."""
        self._x, row = min(max(column, 0), self._columns - 1), min(max(row, 0), self._height - 1)
        self._aside = Row() if row > self._last_row else None
        if not self._aside:
            self.has_gone_up |= self._top + row < self._y
            self._y = self._top + row
            self._rows += [Row() for _ in range(self._y + 1 - len(self._rows))]

    def _obey(self, control: str) -> None:
        row, column = self._y - self._top, min(self._x, self._columns - 1)
        if control == "\n":
            self._new_line()
        elif control == "\r":
            self._x = 0
        elif control == "\b":
            self._x = max(column - 1, 0)
        elif control == "\t":
            self._tab()
        elif colour := COLOUR.fullmatch(control):
            self.style = restyled(self.style, colour[1])
        elif control in ("\x1b7", "\x1b[s"):
            self._saved = row, column
        elif control in ("\x1b8", "\x1b[u"):
            self._go(*self._saved or (row, column))
        elif control == "\x1bM":
            self._go(row - 1, column)
        elif command := _COMMAND.fullmatch(control):
            self._command(command[3], int(command[1] or 0), int(command[2] or 0))
        elif switch := _OTHER_SCREEN.fullmatch(control):
            self._switch_screen(to_other=switch[1] == "h")

    def _tab(self) -> None:
        width = TAB - self._x % TAB
        if self._x >= len(self._row.cells):
            self._row.put(self._x, ["\t", *[""] * (width - 1)], self.style)
        self._x += width

    def _command(self, letter: str, first: int, second: int) -> None:
        row, column, count = self._y - self._top, min(self._x, self._columns - 1), first or 1
        places = {
            "A": (row - count, column),
            "B": (row + count, column),
            "C": (row, column + count),
            "D": (row, column - count),
            "E": (row + count, 0),
            "F": (row - count, 0),
            "G": (row, count - 1),
            "H": (count - 1, second - 1),
            "d": (count - 1, column),
            "f": (count - 1, second - 1),
        }
        if letter in places:
            self._go(*places[letter])
        elif letter == "r":
            self._last_row = min(second or self._height, self._height) - 1
        else:
            self._edit(letter, first)

    def _edit(self, letter: str, number: int) -> None:
        x, y, rows, count = self._x, self._y, self._rows, min(number or 1, self._columns)
        match letter, number:
            case "K", 0 | 1 | 2:
                self._row.erase(0 if number else x, x + 1 if number == 1 else len(self._row.cells))
            case "J", 0 | 1 | 2:
                self._edit("K", number)
                for index in range(self._top if number else y + 1, y if number == 1 else len(rows)):
                    rows[index] = Row()
            case "X", _:
                self._row.erase(x, x + count)
            case "P", _:
                self._row.delete(x, x + count)
            case "L", _:
                rows[y:y] = [Row() for _ in range(count)]
                del rows[self._top + self._height :]
            case "M", _:
                rows[y:] = rows[y + count :] or [Row()]

    def _switch_screen(self, *, to_other: bool) -> None:
        """The other screen starts below the text, and goes when its program leaves it."""
        if to_other and not self._covered:
            start = self._end() - (not self._rows[self._end() - 1].cells)
            self._covered, self._top = (start, self._top), start
        elif self._covered and not to_other:
            (start, self._top), self._covered = self._covered, None
        else:
            return
        self._rows[start:] = [Row()]
        self._top = max(self._top, start - self._last_row)
        self._y, self._x, self._aside, self.has_gone_up = start, 0, None, True
