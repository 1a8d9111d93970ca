/** Shows one of our widgets only while its kernel has it. Otherwise, a line of text stands in. */

import { isCodeCellModel } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { IRenderMime, MimeModel } from '@jupyterlab/rendermime';
import { Panel, Widget } from '@lumino/widgets';

import { element } from './dom';

const OURS = 'application/vnd.agentcore.widget+json';
const WIDGET = 'application/vnd.jupyter.widget-view+json';
// Ahead of the widgets' own renderer.
const RANK = -100;
const WATCH_MILLISECONDS = 300;

type Liveness = 'live' | 'ended' | 'unknown';

class LiveWidget extends Panel implements IRenderMime.IRenderer {
  private model: IRenderMime.IMimeModel | null = null;
  private shown: Liveness | null = null;

  constructor(private readonly notebook: NotebookPanel) {
    super();
    const { sessionContext } = notebook;
    sessionContext.kernelChanged.connect(() => this.refresh(), this);
    sessionContext.statusChanged.connect((_, status) => this.onStatus(status), this);
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.model = model;
    const { [WIDGET]: view, ...rest } = model.data;
    if (view) {
      // Saved with the notebook, it would be an error wherever that is opened next.
      await Promise.resolve();
      model.setData({ data: rest });
    }
    this.refresh();
  }

  private get stored(): { model_id: string; afterwards: string } {
    const { model_id, afterwards } = (this.model?.data[OURS] ?? {}) as Record<string, unknown>;
    return { model_id: String(model_id), afterwards: String(afterwards) };
  }

  private onStatus(status: string): void {
    if (status.endsWith('restarting') || status === 'dead') {
      this.display('ended');
    }
  }

  private refresh(): void {
    const kernel = this.notebook.sessionContext.session?.kernel;
    const id = this.stored.model_id;
    this.display(!kernel ? 'ended' : kernel.hasComm(id) ? 'live' : 'unknown');
    if (kernel && this.shown === 'unknown') {
      // After a reload, only the kernel knows. A cell delays its reply, though widgets are often restored meanwhile.
      const watch = setInterval(() => kernel.hasComm(id) && this.display('live'), WATCH_MILLISECONDS);
      void kernel
        .requestCommInfo({ target_name: 'jupyter.widget' })
        .then(({ content }) => content.status === 'ok' && id in content.comms)
        .catch(() => false)
        .then(isLive => {
          clearInterval(watch);
          this.display(isLive ? 'live' : 'ended');
        });
    }
  }

  private display(liveness: Liveness): void {
    const { rendermime } = this.notebook.content;
    if (!rendermime.mimeTypes.includes(WIDGET) || !this.model?.trusted) {
      liveness = 'ended';
    }
    if (liveness === this.shown || this.isDisposed) {
      return;
    }
    this.shown = liveness;
    [...this.widgets].forEach(widget => widget.dispose());
    const { model_id, afterwards } = this.stored;
    if (liveness === 'live') {
      const renderer = rendermime.createRenderer(WIDGET);
      const data = { [WIDGET]: { version_major: 2, version_minor: 0, model_id } };
      this.addWidget(renderer);
      void renderer.renderModel(new MimeModel({ data, trusted: true }));
    } else {
      const text = liveness === 'ended' ? afterwards : 'Waiting for the kernel…';
      this.addWidget(new Widget({ node: element('div', { className: 'agentcore-quiet' }, text) }));
    }
  }
}

export function showWidgetsWhileLive(notebook: NotebookPanel): void {
  const createRenderer = () => new LiveWidget(notebook);
  notebook.content.rendermime.addFactory({ safe: true, mimeTypes: [OURS], createRenderer }, RANK);
}

/** The ids of our widgets among a notebook's outputs. */
export function widgetsShownIn(notebook: NotebookPanel): string[] {
  const outputs = [...(notebook.model?.cells ?? [])].flatMap(cell => (isCodeCellModel(cell) ? cell.outputs.toJSON() : []));
  return outputs.flatMap(({ data }) => (data as Record<string, { model_id?: string }> | undefined)?.[OURS]?.model_id ?? []);
}
