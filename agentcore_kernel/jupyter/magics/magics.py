"""`%agentshell` and `%agentcore` for Python notebooks."""

import asyncio
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from IPython.core.magic import Magics, line_cell_magic, magics_class, needs_local_scope, no_var_expand

from agentcore_kernel.agent.reply import Reply
from agentcore_kernel.base.errors import CommandError, OutputCarryingError, UsageError, is_failure
from agentcore_kernel.base.events import Display, Ended, Event
from agentcore_kernel.base.settings import seconds
from agentcore_kernel.client.collector import Collector, Result
from agentcore_kernel.client.job import Batch
from agentcore_kernel.jupyter.commands.commands import Commands
from agentcore_kernel.jupyter.commands.completing import complete_bash, complete_command
from agentcore_kernel.jupyter.commands.syntax import Parser, complete, split_words
from agentcore_kernel.jupyter.commands.variables import as_text
from agentcore_kernel.jupyter.magics.rewriting import (
    BEFORE_MAGIC,
    protect_question_marks,
    rewrite_magic_calls,
    sparing_our_cells,
)
from agentcore_kernel.jupyter.magics.stopping import let_stop_reach_python, stopping_remotely
from agentcore_kernel.jupyter.notebook.notebook import Notebook, print_notice
from agentcore_kernel.jupyter.output.frontend import Frontend, PythonFrontend
from agentcore_kernel.shell.protocol.launch import Launch

Value = Result | Reply | None

# No command starts with two dashes, so in the line form these can only be ours.
_OPTIONS = re.compile(r"\s*(?:(?:--(?:var|out|timeout)\s+\S+|--\S+)\s*)*(?:--\s)?")
_CELL_OF_BASH = re.compile(r"\s*%%agent(?:shell|core)\b(?! +invoke).*\n")
_LINE_OF_BASH = re.compile(f"{BEFORE_MAGIC}%agentshell ")
_OUR_COMMAND = re.compile(r"\s*%%?agentcore ")


@magics_class
class AgentCoreMagics(Magics):
    def __init__(self, ipython: Any) -> None:
        super().__init__(ipython)
        self._ipython, self._kernel = ipython, getattr(ipython, "kernel", None)
        self.notebook = Notebook(self._kernel)
        self._ended: Ended | None = None
        # The extension is loaded from within a cell.
        self._depth = 1
        self._next_cell_awaits = False

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def agentshell(self, line: str, cell: str | None = None, local_ns: Any = None) -> Value:
        """Runs bash in the remote shell: `%agentshell CMD`, `r = %agentshell CMD`, or a whole cell.

        --var NAME        pass a Python value as a bash variable, and a list as an array
        --out NAME        store the Result
        --no-raise-error  go on if the exit code is not 0
        --timeout N       stop the command after N seconds
        --quiet           don't show the output
        """
        return self.call("agentshell", line, cell, False, local_ns or {})

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def agentcore(self, line: str, cell: str | None = None, local_ns: Any = None) -> Value:
        """Manages the remote shell. `%agentcore help` lists the commands."""
        return self.call("agentcore", line, cell, False, local_ns or {})

    def call(self, name: str, line: str, cell: str | None, bare: bool, scope: Mapping[str, Any]) -> Value:
        with stopping_remotely(self.notebook.runner):
            return self._prepare(name, line, cell, bare, scope, is_alone=False)()

    async def call_async(
        self, name: str, line: str, cell: str | None, bare: bool, scope: Mapping[str, Any], is_alone: bool
    ) -> Value:
        """Leaves the kernel's loop free for the widgets. `is_alone` says that the cell has nothing else."""
        with stopping_remotely(self.notebook.runner):
            return await asyncio.to_thread(self._prepare(name, line, cell, bare, scope, is_alone))

    def hook_in(self) -> None:
        ipython = self._ipython
        cleanups = ipython.input_transformers_cleanup
        cleanups[:] = [*map(sparing_our_cells, cleanups), protect_question_marks]
        ipython.input_transformers_post.append(self._rewrite)
        ipython.events.register("pre_run_cell", self._before_cell)
        ipython.events.register("post_run_cell", self._after_cell)
        ipython.set_hook("complete_command", _complete, re_key="%%?agentcore")
        if self._kernel:
            self.notebook.serve_pages()
            self._kernel.finish_metadata = partial(self._add_metadata, self._kernel.finish_metadata)
            self._kernel.do_complete = partial(self._complete, self._kernel.do_complete)
            self._kernel.do_shutdown = partial(self._shut_down, self._kernel.do_shutdown)

    def _before_cell(self, _: object) -> None:
        self._depth += 1
        self.notebook.begin_cell(print_notice)
        awaits, self._next_cell_awaits = self._next_cell_awaits, False
        if awaits:
            let_stop_reach_python()

    def _after_cell(self, result: Any) -> None:
        self.notebook.end_cell(
            not result or is_failure(result.error_before_exec or result.error_in_exec), print_notice
        )
        self._depth = max(self._depth - 1, 0)

    def _rewrite(self, lines: list[str]) -> list[str]:
        # Code that another magic runs, such as %%time, can't await.
        may_await = bool(self._kernel and self._ipython.autoawait and not self._depth)
        rewritten = rewrite_magic_calls(lines, type(self).__name__, may_await)
        self._next_cell_awaits = may_await and rewritten != lines
        return rewritten

    async def _complete(self, in_python: Callable[[str, int], Any], code: str, cursor: int) -> Any:
        text, line = code[:cursor], code[:cursor].rpartition("\n")[2]
        if cell := _CELL_OF_BASH.match(text):
            return await complete_bash(self.notebook, text[cell.end() :], cursor)
        if (magic := _LINE_OF_BASH.match(line)) and (options := _OPTIONS.match(line, magic.end())):
            return await complete_bash(self.notebook, line[options.end() :], cursor)
        if _OUR_COMMAND.match(line):
            return await complete_command(self.notebook, line, cursor)
        return in_python(code, cursor)

    def _shut_down(self, shut_down: Callable[[bool], Any], restart: bool) -> Any:
        self.notebook.close(is_restart=restart)
        return shut_down(restart)

    def _add_metadata(self, finish: Callable[..., Any], *arguments: Any) -> Any:
        ended, self._ended = self._ended, None
        return finish(*arguments) | ({"agentcore": self.notebook.describe(ended)} if ended else {})

    def _prepare(
        self, name: str, line: str, cell: str | None, bare: bool, scope: Mapping[str, Any], is_alone: bool
    ) -> Callable[[], Value]:
        frontend = PythonFrontend(self._ipython, self.notebook.boxes, owns_cell=is_alone)
        if name == "agentcore":
            return partial(self._manage, frontend, line, cell, bare, {**self._ipython.user_ns, **scope})
        return partial(self._run, frontend, line, cell, bare, scope)

    def _manage(
        self, frontend: Frontend, line: str, cell: str | None, bare: bool, names: Mapping[str, Any]
    ) -> Value:
        commands = Commands(self.notebook, frontend, names)
        if cell is None:
            reply = commands.run_line(line)
            return None if bare else reply
        self._ended = commands.run_cell(line, cell)
        if self._ended and self._ended.exit_code:
            raise CommandError(self._ended.exit_code)
        return None

    def _run(
        self, frontend: Frontend, line: str, cell: str | None, bare: bool, scope: Mapping[str, Any]
    ) -> Result | None:
        leading = _OPTIONS.match(line)
        assert leading
        options = _parser().parse_args(
            split_words(line if cell is not None else leading[0].removesuffix("-- "))
        )
        code = line[leading.end() :] if cell is None else cell
        if not code.strip():
            raise UsageError("%agentshell needs a command to run.")
        if options.out and not options.out.isidentifier():
            raise UsageError(f"--out needs a Python name, and {options.out!r} is not one.")
        variables = {name: _as_text(name, {**self._ipython.user_ns, **scope}) for name in options.var}
        returns = cell is None and not bare
        collector = Collector(code, keep=returns or bool(options.out))
        # After an interrupt, an earlier Result must not pass for this one.
        self._ipython.user_ns.pop(options.out, None)

        def tap(batch: Batch) -> list[Event]:
            collector.take(batch)
            return [
                event for event in batch.events if not (options.quiet and isinstance(event, bytes | Display))
            ]

        launch = Launch.cell(code, terminal_input=bool(frontend.keyboard))
        try:
            with collector:
                self._ended = self.notebook.runner.follow(
                    frontend, lambda client, job: client.run(job, launch, options.timeout, variables), tap
                )
            if options.out:
                self._ipython.user_ns[options.out] = collector.result(self._ended, check=False)
            result = collector.result(self._ended, check=not options.no_raise_error)
        except OutputCarryingError as error:
            error._is_output_shown = not options.quiet
            raise
        return result if returns else None


def install(ipython: Any) -> None:
    # %reload_ext keeps the shell.
    if AgentCoreMagics.__name__ not in ipython.magics_manager.registry:
        magics = AgentCoreMagics(ipython)
        ipython.register_magics(magics)
        magics.hook_in()


def _parser() -> Parser:
    parser = Parser("%agentshell", "%agentshell?")
    parser.add_argument("--var", action="append", default=[])
    parser.add_argument("--out")
    parser.add_argument("--timeout", type=seconds)
    parser.add_argument("--no-raise-error", action="store_true")
    parser.add_argument("--quiet", action="store_true")
    return parser


def _as_text(name: str, scope: Mapping[str, Any]) -> str | list[str]:
    if name not in scope:
        raise UsageError(f"--var {name}: Python has no variable of that name.")
    value = scope[name]
    return list(map(as_text, value)) if isinstance(value, list | tuple) else as_text(value)


def _complete(_: object, event: Any) -> list[str]:
    return complete(event.text_until_cursor)
