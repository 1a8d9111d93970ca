/** Fetches the terminal's view from the kernel, so that saved notebooks don't carry it. */

import { IContext, listen } from './model';
import type { ITerminalState, show } from './terminal';

function render(context: IContext<ITerminalState>): () => void {
  const removal = new AbortController();
  let loading = false;
  const load = async (code: BlobPart) => {
    const url = URL.createObjectURL(new Blob([code], { type: 'text/javascript' }));
    const view = (await import(url)) as { show: typeof show };
    URL.revokeObjectURL(url);
    if (!removal.signal.aborted) {
      context.el.replaceChildren();
      view.show(context, removal.signal);
    }
  };
  context.el.textContent = 'AgentCore terminal: waiting for the kernel.';
  listen(
    context.model,
    'msg:custom',
    (message, buffers) => {
      if (message.type === 'code' && !loading) {
        loading = true;
        void load(buffers[0]);
      }
    },
    removal.signal
  );
  context.model.send({ type: 'load' });
  return () => removal.abort();
}

export default { render };
