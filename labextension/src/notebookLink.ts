/** One notebook's link, as its kernel reports it. */

import { NotebookPanel } from '@jupyterlab/notebook';
import { Kernel, KernelMessage } from '@jupyterlab/services';
import { Debouncer } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { Api, ISession } from './api';
import { INotebookView } from './link';
import { widgetsShownIn } from './liveWidgets';

const COMM_TARGET = 'agentcore';
// Room for the output's padding and a scroll bar.
const MARGIN_PIXELS = 24;
const NEWS_MESSAGE: string = 'agentcore_news';
// A failing cell aborts all that is queued behind it.
const MOST_TRIES = 5;
const UNANSWERED = { phase: 'unknown', label: 'Waiting for the kernel' };
const FORGOTTEN = { phase: 'forgotten', label: 'Not connected' };

export type Flags = INotebookView['flags'];

export interface IWish {
  isNew?: boolean;
  /** The session as the user saw it. The kernel refuses if it has been stopped, or has expired, by the time it gets to it. */
  seen?: ISession;
}

export interface INews {
  text: string;
  isUsual: boolean;
}

export class NotebookLink {
  readonly changed = new Signal<this, void>(this);
  /** The kernel has used AgentCore, but no longer has our end of the comm. */
  readonly refused = new Signal<this, void>(this);
  /** Every message to or from the kernel. */
  readonly heard = new Signal<this, KernelMessage.IMessage>(this);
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
    const hear = (_: unknown, { msg }: Kernel.IAnyMessageArgs) => this.heard.emit(msg);
    const listen = () => this.kernel?.anyMessage.connect(hear, this);
    sessionContext.kernelChanged.connect(restart);
    sessionContext.kernelChanged.connect(listen);
    sessionContext.connectionStatusChanged.connect((_, status) => status === 'connected' && void this.watch());
    sessionContext.statusChanged.connect((_, status) => status.endsWith('restarting') && restart());
    const resize = new Debouncer(() => this.sendWidth(), 200);
    const resizes = new ResizeObserver(() => void resize.invoke());
    resizes.observe(panel.content.node);
    panel.disposed.connect(() => {
      resizes.disconnect();
      this.forget();
      Signal.clearData(this);
    });
    listen();
    void this.introducePage();
  }

  get kernel(): Kernel.IKernelConnection | null {
    return this.panel.sessionContext.session?.kernel ?? null;
  }

  /** Opens the comm, if the kernel has our end of it. A Python kernel has once it has connected. */
  async watch(): Promise<void> {
    const kernel = this.kernel;
    if (!kernel || this.isWatching()) {
      return;
    }
    // The server is asked first, since a busy kernel doesn't say what it is.
    const known = await this.api.kernel(kernel.id).catch(() => null);
    if ((known?.usesAgentCore || (await isOurs(kernel))) && kernel === this.kernel && !this.isWatching()) {
      // The kernel's record has its VM, even while the kernel is busy or has yet to load our magics again.
      const recorded = known?.session ? { ...known, session: known.session } : null;
      const blank = { detail: '', lost: '', now: 0, nextTry: null, roundTrip: null };
      const comm = (this.comm = kernel.createComm(COMM_TARGET));
      comm.onMsg = message => this.update(message.content.data as unknown as INotebookView);
      comm.onClose = () => {
        if (comm === this.comm) {
          this.update(recorded && { ...recorded, ...blank, ...FORGOTTEN });
          this.refused.emit();
        }
      };
      this.columns = this.measure();
      comm.open(this.columns ? { action: 'resize', columns: this.columns } : {});
      if (recorded && this.view?.phase !== FORGOTTEN.phase) {
        this.update({ ...recorded, ...blank, ...UNANSWERED });
      }
    }
  }

  /** As the kernel has recorded it, which may be before its view comes. */
  async session(): Promise<string | null> {
    return this.kernel && (await this.api.kernel(this.kernel.id)).session;
  }

  act(action: 'reconnect' | 'detach' | 'send' | 'answer' | 'rekey', details: Record<string, string> = {}): void {
    if (this.isWatching()) {
      this.comm?.send({ action, vm: this.view?.vm ?? null, ...details });
    }
  }

  async connect(flags: Flags, { isNew, seen }: IWish, onNews: (news: INews) => void): Promise<void> {
    const kernel = this.kernel;
    if (!kernel) {
      throw new Error('Start a kernel first.');
    }
    const load = (await isOurs(kernel)) ? '' : '%load_ext agentcore_kernel\n';
    const code = `${load}%agentcore connect ${spellFlags(flags)}${isNew ? ' --new' : ''}`;
    const metadata = { agentcore_connect: { seen: seen ? { ...seen } : null } };
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const future = kernel.requestExecute({ code, silent: true, stop_on_error: false }, true, metadata);
      future.onIOPub = ({ header, content }) => void (header.msg_type === NEWS_MESSAGE && onNews(content as unknown as INews));
      const { content } = await future.done;
      await this.watch();
      if (content.status === 'error') {
        throw new Error(content.evalue);
      } else if (content.status === 'ok') {
        return;
      }
    }
    throw new Error('The kernel kept dropping the request, since cells before it failed. Try again.');
  }

  /** Tells a kernel that was there before this page which of its terminals the page can still show. */
  private async introducePage(): Promise<void> {
    await Promise.all([this.panel.context.ready, this.panel.sessionContext.ready]);
    await this.watch();
    if (this.isWatching()) {
      this.comm?.send({ action: 'opened', widgets: widgetsShownIn(this.panel) });
    }
  }

  private isWatching(): boolean {
    return this.comm !== null && !this.comm.isDisposed;
  }

  private forget(): void {
    const comm = this.comm;
    this.comm = null;
    if (comm && !comm.isDisposed && this.kernel?.status === 'idle') {
      comm.close();
    }
    comm?.dispose();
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

export function spellFlags({ target, ...flags }: Flags): string {
  const words = Object.entries(flags).map(([name, value]) => value && `--${name.replaceAll('_', '-')}=${quote(value)}`);
  return [target && quote(target), ...words].filter(Boolean).join(' ');
}

/** These words can come from a notebook's metadata, and must never become flags, variables or code. */
function quote(word: string): string {
  // The kernel reads curly quotes as plain ones.
  if (/^-|[\p{C}\p{Zl}\p{Zp}\u2018\u2019]/u.test(word)) {
    throw new Error(`${JSON.stringify(word)} is not a valid target, profile or session id.`);
  }
  return /^[\w:/.,-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}
