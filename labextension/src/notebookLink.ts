/** One notebook's link, as its kernel reports it. */

import { NotebookPanel } from '@jupyterlab/notebook';
import { Kernel } from '@jupyterlab/services';
import { Debouncer } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { Api, IChoice } from './api';
import { INotebookView } from './link';

const COMM_TARGET = 'agentcore';
// Room for the output's padding and a scroll bar.
const MARGIN_PIXELS = 24;

export class NotebookLink {
  readonly changed = new Signal<this, void>(this);
  view: INotebookView | null = null;
  private comm: Kernel.IComm | null = null;
  private columns = 0;

  constructor(
    private readonly api: Api,
    readonly panel: NotebookPanel
  ) {
    const { sessionContext } = panel;
    const restart = () => {
      this.forget();
      void this.watch();
    };
    sessionContext.kernelChanged.connect(restart);
    sessionContext.connectionStatusChanged.connect((_, status) => status === 'connected' && void this.watch());
    sessionContext.statusChanged.connect((_, status) => status.endsWith('restarting') && restart());
    const resize = new Debouncer(() => this.sendWidth(), 200);
    const resizes = new ResizeObserver(() => void resize.invoke());
    resizes.observe(panel.content.node);
    panel.disposed.connect(() => {
      resizes.disconnect();
      this.forget();
    });
    void this.watch();
  }

  get kernel(): Kernel.IKernelConnection | null {
    return this.panel.sessionContext.session?.kernel ?? null;
  }

  /** Opens the comm, if the kernel has our end of it. A Python kernel has once it has connected. */
  async watch(): Promise<void> {
    const kernel = this.kernel;
    // The server is asked first, since a busy kernel doesn't say what it is.
    const hasConnected = (id: string) => this.api.usesAgentCore(id).catch(() => false);
    if (!kernel || this.isWatching() || !((await hasConnected(kernel.id)) || (await isOurs(kernel)))) {
      return;
    }
    if (kernel === this.kernel && !this.isWatching()) {
      const comm = (this.comm = kernel.createComm(COMM_TARGET));
      comm.onMsg = message => this.update(message.content.data as unknown as INotebookView);
      comm.onClose = () => this.update(null);
      this.columns = this.measure();
      comm.open(this.columns ? { action: 'resize', columns: this.columns } : {});
    }
  }

  act(action: 'reconnect' | 'detach' | 'send' | 'answer', details: Record<string, string> = {}): void {
    this.comm?.send({ action, ...details });
  }

  async connect({ target, profile, session_id }: IChoice, newSession = false): Promise<void> {
    const kernel = this.kernel;
    if (!kernel) {
      throw new Error('Start a kernel first.');
    }
    const words = [
      quote(target),
      profile && `--profile=${quote(profile)}`,
      session_id ? `--session-id=${quote(session_id)}` : newSession && '--new'
    ];
    const load = (await isOurs(kernel)) ? '' : '%load_ext agentcore_kernel\n';
    const code = `${load}%agentcore connect ${words.filter(Boolean).join(' ')}`;
    const { content } = await kernel.requestExecute({ code, silent: true, stop_on_error: false }).done;
    await this.watch();
    if (content.status === 'error') {
      throw new Error(content.evalue);
    }
  }

  private isWatching(): boolean {
    return this.comm !== null && !this.comm.isDisposed;
  }

  private forget(): void {
    if (this.isWatching() && this.kernel?.status === 'idle') {
      this.comm?.close();
    }
    this.comm?.dispose();
    this.comm = null;
    this.update(null);
  }

  private update(view: INotebookView | null): void {
    this.view = view;
    this.changed.emit();
  }

  private sendWidth(): void {
    const columns = this.measure();
    if (columns && columns !== this.columns && this.isWatching()) {
      this.columns = columns;
      this.comm?.send({ action: 'resize', columns });
    }
  }

  private measure(): number {
    const editors = this.panel.content.node.querySelectorAll('.jp-CodeCell .jp-InputArea-editor');
    const width = Math.max(0, ...Array.from(editors, editor => editor.clientWidth));
    const canvas = document.createElement('canvas').getContext('2d');
    if (!width || !canvas) {
      return 0;
    }
    const style = getComputedStyle(this.panel.node);
    canvas.font = `${style.getPropertyValue('--jp-code-font-size')} ${style.getPropertyValue('--jp-code-font-family')}`;
    return Math.max(Math.floor((width - MARGIN_PIXELS) / canvas.measureText('0').width), 20);
  }
}

async function isOurs(kernel: Kernel.IKernelConnection): Promise<boolean> {
  return (await kernel.info).implementation === 'agentcore-kernel';
}

/** These words can come from a notebook's metadata, and must never become flags or code. */
function quote(word: string): string {
  if (!/^\w[\w:/.@+=, -]*$/.test(word)) {
    throw new Error(`${JSON.stringify(word)} is not a valid target, profile or session id.`);
  }
  return `'${word}'`;
}
