"""Just enough of bash's syntax to find the word at the cursor, and to tell if a cell is whole."""

import re
from dataclasses import dataclass

_WORD = (
    r"""(?:\$'(?:\\.|[^'\\])*+'?|'[^']*+'?|"(?:\\.|[^"\\])*+"?|\\.?|\$\{[^}\s]*+\}?|[^\s;&|()<>`'"\\])++"""
)
_TOKEN = re.compile(
    rf"(?P<comment>#[^\n]*)|(?P<joint>\\\n)|(?P<operator>\$?\(\(?|<<<|<<-?|&&|\|\||[<>]&?|[;&|)`\n])|(?P<word>{_WORD})",
    re.DOTALL,
)
_QUOTED = re.compile(r"""\$'(?:\\.|[^'\\])*+'|'[^']*+'|"(?:\\.|[^"\\])*+"|\\.""", re.DOTALL)
_BEFORE_COMMAND = {"if", "then", "else", "elif", "do", "while", "until", "time", "!", "{", "sudo", "exec"}
_CLOSERS = {
    "if": "fi",
    "case": "esac",
    "for": "done",
    "select": "done",
    "while": "done",
    "until": "done",
    "{": "}",
}


@dataclass(frozen=True)
class Cursor:
    """`words` is the command so far, as typed. The last one starts at `start`, and may be empty."""

    words: tuple[str, ...]
    start: int
    redirected: bool = False
    in_comment: bool = False


def find_cursor(text: str) -> Cursor:
    words: list[str] = []
    outer: list[list[str]] = []
    redirected = False
    for token in _TOKEN.finditer(text):
        at_end = token.end() == len(text)
        if token["comment"] and at_end:
            return Cursor(("",), len(text), in_comment=True)
        if token["word"] and at_end:
            return Cursor((*words, token[0]), token.start(), redirected)
        if token[0] == ")" and outer:
            words = outer.pop()
        elif token["operator"]:
            outer += [[*words, "$()"]] * token[0].count("(")
            redirected = token[0][0] in "<>"
            words = words if redirected else []
        elif token["word"] and redirected:
            redirected = False
        elif token["word"] and (words or not (token[0] in _BEFORE_COMMAND or re.match(r"\w+=", token[0]))):
            words.append(token[0])
    return Cursor((*words, ""), len(text), redirected)


def word_around(text: str, position: int) -> str:
    spans = (token for token in _TOKEN.finditer(text) if token["word"])
    word = next((token[0] for token in spans if token.start() <= position <= token.end()), "")
    return unquote(word)


def unquote(word: str) -> str:
    def content(match: re.Match[str]) -> str:
        return match[1] or match[2] or re.sub(r'\\([\\"$`])', r"\1", match[3] or "")

    return re.sub(r"""\\(.)|'([^']*)'?|"((?:\\.|[^"\\])*)"?""", content, word, flags=re.DOTALL)


def is_complete(text: str) -> bool:
    """In doubt, a cell is complete, and bash reports what is wrong with it."""
    open_blocks: list[str] = []
    heredocs: list[str] = []
    previous, position, starts_command = "", 0, True
    while token := _TOKEN.search(text, position):
        word, position = token[0], token.end()
        if token["word"] and re.search(r"""['"\\]""", _QUOTED.sub("", word)):
            return False
        if previous in ("<<", "<<-") and ")" not in open_blocks:
            heredocs.append(unquote(word))
        while word == "\n" and heredocs:
            end = re.compile(rf"(?m)^\t*{re.escape(heredocs.pop(0))}$").search(text, position)
            if not end:
                return False
            position = end.end()
        if open_blocks and word == open_blocks[-1] and (starts_command or not token["word"]):
            open_blocks.pop()
        elif token["operator"]:
            open_blocks += [")"] * word.count("(") + ["`"] * word.count("`")
        elif word in _CLOSERS and (starts_command or (word == "{" and "function " in text)):
            open_blocks.append(_CLOSERS[word])
        if not (token["comment"] or token["joint"]):
            starts_command = bool(token["operator"]) or (starts_command and word in _BEFORE_COMMAND)
            previous = previous if word == "\n" and previous in ("&&", "||", "|") else word
    return not (open_blocks or heredocs or previous in ("&&", "||", "|") or text.endswith("\\\n"))
