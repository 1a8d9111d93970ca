"""Rewrites a Python cell's uses of our magics, so that they can be awaited and know if they are bare."""

import ast
import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from agentcore_kernel.jupyter.commands.syntax import refuse_open_prompt

# What may stand before a line magic: an indent, and the target of an assignment.
BEFORE_MAGIC = r"""\s*(?:\w[\w.\[\]"']*\s*=\s*)?"""
_ENDS_IN_QUESTION_MARK = re.compile(rf"^({BEFORE_MAGIC}%agentshell\s+\S.*\?)$")
_QUESTION_FOR_AGENT = re.compile(rf"^({BEFORE_MAGIC})%agentcore\s+(invoke\s+\S.*\?)[ \t\r]*$")
_OUR_CELL = re.compile(r"%%agent(?:shell|core)\b")
_RUNS_BASH = re.compile(r"(\w+ = )?get_ipython\(\)\.(system|getoutput)\(")
_OWN_SCOPE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

Transform = Callable[[list[str]], list[str]]


def protect_question_marks(lines: list[str]) -> list[str]:
    """IPython would take `ls file?` as a request for help."""
    if lines and lines[0].startswith("%%"):
        return lines
    return [_QUESTION_FOR_AGENT.sub(_as_call, _ENDS_IN_QUESTION_MARK.sub(r"\1 #", line)) for line in lines]


def _as_call(prompting: re.Match[str]) -> str:
    """A prompt has no comments, so nothing can be put after its question mark."""
    return f"{prompting[1]}get_ipython().run_line_magic('agentcore', {prompting[2]!r})"


def sparing_our_cells(clean: Transform) -> Transform:
    """IPython would strip `>>> ` and `In [1]: ` from the lines of a here-document."""
    return lambda lines: lines if lines and _OUR_CELL.match(lines[0]) else clean(lines)


def rewrite_magic_calls(lines: list[str], magics_class: str, may_await: bool) -> list[str]:
    source = "".join(lines)
    if "_magic('agent" not in source:
        return lines
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return lines
    _refuse_open_prompts(tree)
    rows = source.encode().splitlines(keepends=True)
    is_alone = len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr | ast.Assign)
    # From the end, so that columns stay right.
    for call, bare in reversed(list(_magic_calls(tree))):
        name, line, cell, *_ = *map(ast.unparse, call.args), "None"
        owner = f"get_ipython().magics_manager.registry[{magics_class!r}]"
        given = f"{name}, {line}, {cell}, {bare}, locals()"
        text = f"await {owner}.call_async({given}, {is_alone})" if may_await else f"{owner}.call({given})"
        row = rows[call.lineno - 1]
        rows[call.lineno - 1] = row[: call.col_offset] + text.encode() + row[call.end_col_offset :]
    return [row.decode() for row in rows]


def _refuse_open_prompts(tree: ast.AST) -> None:
    """Python often follows a prompt on purpose, but hardly after a colon, and a line of bash seldom does."""
    blocks = (
        block for node in ast.walk(tree) for _, block in ast.iter_fields(node) if isinstance(block, list)
    )
    for statement, following in (pair for block in blocks for pair in pairwise(block)):
        match statement:
            case ast.Expr(call) | ast.Assign(value=call) if line := _agentcore_line(call):
                if _RUNS_BASH.match(code := ast.unparse(following)):
                    refuse_open_prompt(line, "bash")
                leads_on = isinstance(statement, ast.Expr) and line.rstrip().endswith(":")
                if leads_on and "'agentcore'" not in code:
                    refuse_open_prompt(line, "code")


def _agentcore_line(call: ast.expr) -> str:
    match call:
        case ast.Call(
            ast.Attribute(attr="run_line_magic"), [ast.Constant("agentcore"), ast.Constant(str(line))]
        ):
            return line
    return ""


def _magic_calls(parent: ast.AST) -> Iterator[tuple[ast.Call, bool]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.Expr | ast.Assign):
            match node.value:
                case (
                    ast.Call(
                        func=ast.Attribute(attr="run_line_magic" | "run_cell_magic"),
                        args=[ast.Constant("agentshell" | "agentcore"), ast.Constant(), *_],
                    ) as call
                ) if call.lineno == call.end_lineno:
                    yield call, isinstance(node, ast.Expr)
        elif not isinstance(node, _OWN_SCOPE):
            yield from _magic_calls(node)
