"""Colours and other attributes of text. A style is the codes that set it, such as "1;31"."""

import re
from functools import lru_cache

RESET = "\x1b[0m"

_CODE = re.compile(r"[34]8;5;\d{1,3}|[34]8;2(?:;\d{1,3}){3}|[^;]+|(?<![^;])")
# The attributes that each of these codes turns off.
_OFF = {22: (1, 2), 23: (3,), 24: (4,), 25: (5, 6), 27: (7,), 28: (8,), 29: (9,), 39: (38,), 49: (48,)}


@lru_cache(1024)
def restyled(style: str, codes: str) -> str:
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
