"""Variables in `%agentcore` lines.

A marker stands in for each while the line is parsed, so that no value can become a flag or two words.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from agentcore_kernel.errors import UsageError

# On Windows a backslash is part of a path.
_ESCAPE = r"(?!)" if os.name == "nt" else r"\\."
_DOLLAR = r"""\$[^\W\d]\w*|\$\{[^\s{}'"]*\}|\$\([^\s()'"]*\)"""
_BRACES = r"""\{[^\s{}'"]+\}"""
# No path or name can hold a NUL.
_MARKER = re.compile(r"\0(\d+)\0")


@dataclass(frozen=True)
class MarkedLine:
    text: str
    # Each as it was typed, by its marker's number.
    references: list[str]

    @classmethod
    def of(cls, line: str, *, has_braces: bool) -> "MarkedLine":
        if "\0" in line:
            raise UsageError("That line holds a NUL character. Remove it.")
        reference = f"(?P<reference>{_DOLLAR}|{_BRACES if has_braces else '(?!)'})"
        references: list[str] = []

        def mark_in_quotes(match: re.Match[str]) -> str:
            return "$" if match[0] == r"\$" else mark(match)

        def mark(match: re.Match[str]) -> str:
            if match["reference"]:
                references.append(match[0])
                return f"\0{len(references) - 1}\0"
            if match[0].startswith('"'):
                return re.sub(f"{_ESCAPE}|{reference}", mark_in_quotes, match[0])
            return match[0]

        parts = rf"""'[^']*'|"(?:{_ESCAPE}|[^"])*"|(?<!\S)#.*|{_ESCAPE}|{reference}"""
        return cls(re.sub(parts, mark, line), references)

    @property
    def names(self) -> set[str]:
        return {name for name in map(_name_in, self.references) if name.isidentifier()}

    def unset(self, values: Mapping[str, str]) -> list[str]:
        return [each for each in dict.fromkeys(self.references) if _name_in(each) not in values]

    def expand(self, word: str, values: Mapping[str, str]) -> str:
        def value_of(marker: re.Match[str]) -> str:
            typed = self.references[int(marker[1])]
            return values.get(_name_in(typed), typed)

        return _MARKER.sub(value_of, word)

    def check_local_path(self, word: str, vm_values: Mapping[str, str]) -> None:
        """The VM may name a file, but not choose its folder, or a hidden file such as .bashrc."""
        for step in re.split(r"[/\\]" if os.name == "nt" else "/", word):
            for marker in _MARKER.finditer(step):
                typed = self.references[int(marker[1])]
                if (value := vm_values.get(_name_in(typed))) is None:
                    continue
                leaves = re.search(r"^\.|[/\\:]" if os.name == "nt" else r"^\.|/", value)
                if leaves or (marker.start() == 0 and self.expand(step, vm_values)[:1] in ("", ".", "~")):
                    raise UsageError(
                        f"{typed} comes from the VM, and is {value[:200]!r}. In a local path such a value "
                        "can't hold a / or start with a dot, nor make the name empty or start with ~. Type "
                        "that part of the path yourself; ~ is your home folder."
                    )


def as_text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def _name_in(reference: str) -> str:
    return reference.removeprefix("$").removeprefix("{").removesuffix("}")
