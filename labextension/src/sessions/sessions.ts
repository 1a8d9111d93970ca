/** The recorded sessions, as the server describes them. Looking at them dials nothing. */

import { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { Dialog, showErrorMessage } from '@jupyterlab/apputils';
import { INotebookTracker } from '@jupyterlab/notebook';
import { JSONExt, PartialJSONValue, Token } from '@lumino/coreutils';
import { Poll } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { Api, IListing, ISession } from '../api';
import { confirm } from '../confirmation';
import { INotebookView } from '../link';
import { NotebookLink } from '../notebookLink';

const POLL_MILLISECONDS = 3000;

export function nameOf({ target, session_id, name }: ISession): string {
  return `${target.replace(/.*\//, '').replace(/-\w{10}$/, '')} ${name ?? session_id.slice(0, 8)}`;
}

export function usersOf({ users }: ISession): string {
  return users.length ? `Used by ${users.join(', ')}.` : 'Nothing here uses it.';
}

export class Sessions {
  /** Also emitted when the current notebook changes, or any notebook's link. */
  readonly changed = new Signal<this, void>(this);
  listing: IListing = { sessions: [], terminals: [] };
  /** Why the listing can't be had. */
  problem = '';
  private readonly links = new Set<NotebookLink>();
  private readonly stopping = new Set<string>();
  private asked = 0;
  private answered = 0;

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
    const request = ++this.asked;
    const answer = await this.api.sessions().catch((error: Error) => error);
    if (request < this.answered) {
      return;
    }
    this.answered = request;
    const before = [this.listing, this.problem];
    [this.listing, this.problem] = answer instanceof Error ? [this.listing, answer.message] : [answer, ''];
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

  /** Asks, unless a dial is unlikely to start a VM. */
  async mayJoin(session: ISession, isInDoubt = false): Promise<boolean> {
    const doubt = `AWS can't say whether the VM of ${nameOf(session)} still runs. If it has ended, connecting starts a new one, which is billed and has none of its files.`;
    const mustAsk = isInDoubt || session.state === 'probably expired';
    return !mustAsk || confirm('Connect to this VM?', doubt, Dialog.okButton({ label: 'Connect' }));
  }

  async askToStop(session: ISession): Promise<void> {
    if (this.stopping.has(session.vm)) {
      return;
    }
    this.stopping.add(session.vm);
    const yes = Dialog.warnButton({ label: 'Stop, and lose its files' });
    await this.refresh();
    const users = usersOf(this.withVm(session.vm) ?? session);
    if (await confirm('Stop this VM?', `${nameOf(session)} will end, with its files and all that runs in it. ${users}`, yes)) {
      await this.stop(session);
    }
    this.stopping.delete(session.vm);
  }

  async stop(session: ISession): Promise<void> {
    await this.api
      .stop(session)
      .catch((error: Error) => void showErrorMessage(`${nameOf(session)} was not stopped`, error));
    await this.refresh();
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
