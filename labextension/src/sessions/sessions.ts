/** The recorded sessions, and what this page knows of each. Looking at them dials nothing. */

import { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { Dialog, showErrorMessage } from '@jupyterlab/apputils';
import { INotebookTracker } from '@jupyterlab/notebook';
import { JSONExt, PartialJSONValue, Token } from '@lumino/coreutils';
import { Poll } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { Api, IListing, ISession } from '../api';
import { confirm } from '../confirmation';
import { INotebookView, span } from '../link';
import { NotebookLink } from '../notebookLink';

const POLL_MILLISECONDS = 3000;

export function nameOf({ target, session_id, name }: ISession): string {
  return `${target.replace(/.*\//, '').replace(/-\w{10}$/, '')} ${name ?? session_id.slice(0, 8)}`;
}

export class Sessions {
  /** Also emitted when the current notebook changes, or any notebook's link. */
  readonly changed = new Signal<this, void>(this);
  listing: IListing = { sessions: [], terminals: [] };
  /** Why the listing can't be had. */
  problem = '';
  private readonly links = new Set<NotebookLink>();
  private readonly stopping = new Set<string>();

  constructor(
    readonly api: Api,
    private readonly notebooks: INotebookTracker
  ) {
    new Poll({ factory: () => this.refresh(), frequency: { interval: POLL_MILLISECONDS, backoff: false } });
    notebooks.currentChanged.connect(() => this.changed.emit());
  }

  get currentLink(): NotebookLink | undefined {
    return this.linkOf(this.notebooks.currentWidget);
  }

  linkOf(panel: unknown): NotebookLink | undefined {
    return [...this.links].find(link => link.panel === panel);
  }

  add(link: NotebookLink): void {
    this.links.add(link);
    link.panel.disposed.connect(() => this.links.delete(link));
    link.changed.connect(() => {
      this.changed.emit();
      void this.refresh();
    });
  }

  async refresh(): Promise<void> {
    const before = [this.listing, this.problem];
    try {
      [this.listing, this.problem] = [await this.api.sessions(), ''];
    } catch (error) {
      this.problem = (error as Error).message;
    }
    if (!JSONExt.deepEqual(before as PartialJSONValue, [this.listing, this.problem] as PartialJSONValue)) {
      this.changed.emit();
    }
  }

  withVm(vm: string): ISession | undefined {
    return this.listing.sessions.find(session => session.vm === vm);
  }

  at(place?: { target: string; session: string } | null): ISession | undefined {
    return this.listing.sessions.find(each => each.target === place?.target && each.session_id === place.session);
  }

  viewsOn(session: ISession): INotebookView[] {
    return [...this.links].flatMap(({ view }) => (view && this.at(view)?.vm === session.vm ? [view] : []));
  }

  terminalsOn(session: ISession): IListing['terminals'] {
    return this.listing.terminals.filter(terminal => terminal.session_id === session.session_id);
  }

  /** Whether some link shows that its VM runs. */
  isLive(session: ISession): boolean {
    return this.labelsOf(session).includes('Connected');
  }

  /** Whether nothing suggests that its VM has ended. */
  seemsToRun(session: ISession): boolean {
    const hasFailed = session.files === 'lost' || this.labelsOf(session).some(label => /Ended|Reconnecting/.test(label));
    return this.isLive(session) || (!hasFailed && Date.now() / 1000 - session.last_used < session.idle_limit);
  }

  stateOf(session: ISession): string {
    const idle = `Used ${span(Date.now() / 1000 - session.last_used)} ago`;
    return this.isLive(session) ? 'Connected' : (this.labelsOf(session)[0] ?? idle);
  }

  async askToStop(session: ISession): Promise<void> {
    if (this.stopping.has(session.vm)) {
      return;
    }
    this.stopping.add(session.vm);
    const yes = Dialog.warnButton({ label: 'Stop, and lose its files' });
    if (await confirm('Stop this VM?', `${nameOf(session)} will end, with its files and all that runs in it.`, yes)) {
      await this.stop(session);
    }
    this.stopping.delete(session.vm);
  }

  async stop(session: ISession): Promise<void> {
    await this.api
      .stop(session.session_id)
      .catch((error: Error) => void showErrorMessage(`${nameOf(session)} was not stopped`, error));
    await this.refresh();
  }

  private labelsOf(session: ISession): string[] {
    const labels = [...this.viewsOn(session), ...this.terminalsOn(session)].map(each => each.label);
    return session.files === 'connected' ? ['Connected', ...labels] : labels;
  }
}

export const ISessions = new Token<Sessions>('agentcore-kernel:ISessions');

export const sessionsPlugin: JupyterFrontEndPlugin<Sessions> = {
  id: 'agentcore-kernel:sessions',
  description: 'The recorded AgentCore sessions, for the other plugins.',
  provides: ISessions,
  requires: [INotebookTracker],
  activate: (app, notebooks: INotebookTracker) => new Sessions(new Api(app.serviceManager.serverSettings), notebooks)
};
