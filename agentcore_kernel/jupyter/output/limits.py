"""How much a cell may show."""

import sys
from dataclasses import dataclass

UNLIMITED = sys.maxsize


@dataclass(frozen=True)
class Limits:
    """Past these, a page takes seconds to answer."""

    size: int = 1_000_000
    lines: int = 10_000
    displays: int = 500
    display_size: int = 50_000_000

    @classmethod
    def of(cls, output_limit: int | None) -> "Limits":
        if output_limit is None:
            return cls()
        if output_limit:
            return cls(output_limit, UNLIMITED)
        return cls(UNLIMITED, UNLIMITED, UNLIMITED, UNLIMITED)
