"""Variables in `%agentcore` lines.

A marker stands in for each while the line is parsed, so that no value can become a flag or two words.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Number

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.sequences import printable

# On Windows a backslash is part of a path.
_ESCAPE = r"(?!)" if os.name == "nt" else r"\\."
_DOLLAR = r"\$[^\W\d]\w*|\$\{[^\W\d]\w*\}"
_BRACES = r"\{[^\W\d]\w*\}"
# What bash or Python would work out, and we don't. In the bash kernel, as in bash, {name} is just that.
_EXPRESSION = r"""\$(?:\([^)]*\)?|\{[^}]*\}?|[\w@*#?$!\[-])|`[^`]*`?|\{(?!%s)[^}]*\}"""
_AS_TYPED = "For those very characters, use single quotes."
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
        expression = _EXPRESSION % ("(?!)" if has_braces else r"[\w-]*\}")
        reference = f"(?P<reference>{_DOLLAR}|{_BRACES if has_braces else '(?!)'})|(?P<other>{expression})"
        references: list[str] = []

        def mark_in_quotes(match: re.Match[str]) -> str:
            return match[0][1] if match[0] in (r"\$", r"\`") else mark(match)

        def mark(match: re.Match[str]) -> str:
            if match["other"]:
                raise UsageError(
                    f"{printable(match[0])} is not expanded in an %agentcore line, so nothing was done. "
                    f"Put its value in a variable, and name that. {_AS_TYPED}"
                )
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
        return set(map(_name_in, self.references))

    def check_set(self, values: Mapping[str, str]) -> None:
        for typed in self.references:
            if _name_in(typed) not in values:
                raise UsageError(f"{typed} is not a variable that is set, so nothing was done. {_AS_TYPED}")

    def expand(self, word: str, values: Mapping[str, str]) -> str:
        return _MARKER.sub(lambda marker: values[_name_in(self.references[int(marker[1])])], word)

    def check_local_path(self, word: str, vm_values: Mapping[str, str]) -> None:
        """The VM may name a file, but not choose its folder, or a hidden file such as .bashrc."""
        for step in re.split(r"[/\\]" if os.name == "nt" else "/", word):
            for marker in _MARKER.finditer(step):
                typed = self.references[int(marker[1])]
                value = vm_values[_name_in(typed)]
                leaves = re.search(r"^\.|[/\\:*?[]" if os.name == "nt" else r"^\.|[/*?[]", value)
                if leaves or (marker.start() == 0 and self.expand(step, vm_values)[:1] in ("", ".", "~")):
                    raise UsageError(
                        f"{typed} comes from the VM, and is {value[:200]!r}. In a local path such a value "
                        "can't hold a / or a pattern, start with a dot, or make the name empty or "
                        "start with ~. Type that part of the path yourself; ~ is your home folder."
                    )


def as_text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def as_word(name: str, value: object) -> str:
    """What has no text of its own, such as a dict, was meant to be indexed, which we don't do."""
    if type(value).__str__ is object.__str__ and not isinstance(value, Number | os.PathLike):
        kind = "None" if value is None else f"a {type(value).__name__}"
        raise UsageError(f"{name} is {kind}, and not text, a path or a number, so nothing was done.")
    return as_text(value)


def _name_in(reference: str) -> str:
    return reference.removeprefix("$").removeprefix("{").removesuffix("}")
