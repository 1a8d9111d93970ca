"""`%agentcore invoke`: prompts the agent, and shows its reply."""

from agentcore_kernel.agent.plain_view import PlainView
from agentcore_kernel.agent.reply import Reply, Transcript
from agentcore_kernel.base.errors import OutputCarryingError
from agentcore_kernel.base.events import Event
from agentcore_kernel.client.invoking import invoke
from agentcore_kernel.client.job import Batch
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.jupyter.output.overflow import Limits
from agentcore_kernel.jupyter.output.reply_view import ReplyView


def prompt_agent(notebook: Notebook, frontend: Frontend, prompt: str, timeout: str | None) -> Reply:
    transcript, limits = Transcript(), Limits.of(notebook.choice.settings.output_limit)
    view = ReplyView(frontend, transcript, limits) if frontend.can_update_displays else PlainView(transcript)

    def draw(batch: Batch) -> list[Event]:
        # What is said of the shell comes before the reply.
        if not batch.events:
            view.tick()
        return batch.events

    try:
        with transcript:
            notebook.runner.follow(
                frontend, lambda client, _: invoke(client, prompt, transcript, timeout), draw
            )
    except OutputCarryingError as error:
        error._is_output_shown = True
        raise
    finally:
        view.finish()
    return transcript.reply()
