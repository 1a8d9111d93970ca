/** The sidebar's tab: a choice of session, its state, and its file browser. */

import { Notification } from '@jupyterlab/apputils';
import { Message } from '@lumino/messaging';
import { Panel, Widget } from '@lumino/widgets';

import { ISession, Status, statusOf } from '../api';
import { button, element } from '../dom';
import { vmIcon } from '../names';
import { nameOf, Sessions } from '../sessions/sessions';
import { vmOf } from './paths';
import { Reason, STOPPED, VmFiles } from './vmFiles';

const NO_SESSION = 'This tab shows the files of a VM. Connect a notebook, or pick a session above.';

// Between listings that follow the agent. One that is slow gets ten times its own time, up to the longest.
const [SHORTEST_PAUSE, LONGEST_PAUSE] = [3000, 30_000];

function keyOf(session?: ISession): string {
  return session ? `${session.target} ${session.session_id}` : '';
}

export class FilesPanel extends Panel {
  private readonly known = new Map<string, VmFiles>();
  /** A session's key. Empty, it stands for that of the current notebook. */
  private chosen = '';
  private following = Promise.resolve();
  private waiting: Promise<void> | null = null;
  private failure = { vm: '', text: '' };
  private readonly choice = element('select', { ariaLabel: 'Session' });
  private readonly state = element('span', { className: 'agentcore-state', role: 'status' });
  private readonly connect = button('Connect', () => this.browse());
  private readonly note = element('div', { className: 'agentcore-note' });

  constructor(
    private readonly sessions: Sessions,
    private readonly createFiles: (vm: string) => VmFiles
  ) {
    super();
    this.id = 'agentcore-files';
    this.addClass('agentcore-files');
    this.title.icon = vmIcon;
    this.title.caption = 'AgentCore';
    const row = element('div', { className: 'agentcore-row' }, this.state, this.connect);
    this.addWidget(new Widget({ node: element('header', {}, element('h2', {}, 'AgentCore'), this.choice, row, this.note) }));
    this.choice.onchange = () => {
      this.chosen = this.choice.value;
      this.draw();
      void this.follow();
    };
    sessions.changed.connect(() => this.draw());
    this.draw();
    void this.followForEver();
  }

  /** The files that are shown. */
  get files(): VmFiles | undefined {
    return this.known.get(this.session?.vm ?? '');
  }

  get session(): ISession | undefined {
    return this.chosen ? this.sessions.listing.sessions.find(each => keyOf(each) === this.chosen) : this.own;
  }

  filesWith(path: string): VmFiles | undefined {
    return this.known.get(vmOf(path));
  }

  choose(session: ISession): void {
    this.chosen = session.vm === this.own?.vm ? '' : keyOf(session);
    this.draw();
  }

  /** Connects, as the user has asked to. Without a folder, it stays where it was. */
  async browse(folder?: string): Promise<VmFiles | undefined> {
    const shown = this.files?.hasConnected ? this.files : null;
    const files = await this.connectFiles('asked');
    await (files === shown && folder === undefined ? files.browser.model.refresh() : files?.showFolder(folder));
    return files;
  }

  /** Shows what others have changed. That takes a link, so it is done only while another keeps the VM running anyway. */
  follow(): Promise<void> {
    // One listing is under way, and one waits, however many cells end meanwhile.
    return (this.waiting ??= this.following.then(() => {
      this.waiting = null;
      return (this.following = this.followOnce().catch(console.error));
    }));
  }

  private async followOnce(): Promise<void> {
    const { session, files } = this;
    if (!this.isVisible || document.hidden || !session?.is_held || files?.isConnecting || files?.browser.isInHand) {
      return;
    }
    if (!files?.hasConnected) {
      await (await this.connectFiles('following'))?.showFolder();
    } else if (session.files === 'connected' || (await this.connectFiles('following'))) {
      await files.browser.model.follow();
    }
  }

  protected onAfterShow(message: Message): void {
    super.onAfterShow(message);
    void this.follow();
  }

  private get own(): ISession | undefined {
    const link = this.sessions.currentLink;
    // A notebook that was opened from here may have no link.
    return this.sessions.at(link?.view) ?? this.sessions.withVm(vmOf(link?.panel.context.path ?? ''));
  }

  private async followForEver(): Promise<void> {
    for (;;) {
      const began = performance.now();
      await this.follow();
      const pause = Math.min(Math.max(10 * (performance.now() - began), SHORTEST_PAUSE), LONGEST_PAUSE);
      await new Promise(resume => setTimeout(resume, pause));
    }
  }

  /** A failure shows in the header. If the VM turns out to be a new one, these are its files. */
  private async connectFiles(reason: Reason): Promise<VmFiles | undefined> {
    const vm = this.session?.vm;
    if (!vm) {
      return;
    }
    const files = this.known.get(vm) ?? this.add(vm);
    try {
      const isConnected = await files.connect(reason);
      this.failure = { vm, text: '' };
      return isConnected ? files : undefined;
    } catch (error) {
      if (statusOf(error) === Status.VmGone && this.session && this.session.vm !== vm) {
        Notification.warning((error as Error).message, { autoClose: false });
        return this.connectFiles(reason);
      }
      this.failure = { vm, text: (error as Error).message };
    } finally {
      this.draw();
    }
  }

  private add(vm: string): VmFiles {
    const files = this.createFiles(vm);
    this.known.set(vm, files);
    files.browser.hide();
    this.addWidget(files.browser);
    return files;
  }

  private draw(): void {
    const { session, files } = this;
    this.drawChoice();
    for (const each of this.known.values()) {
      each.browser.setHidden(each !== files || !each.hasConnected);
    }
    const presence = files?.isConnecting ? 'connecting' : files?.hasConnected ? session?.files : 'absent';
    const labels: Record<string, string> = { connecting: 'Connecting', connected: 'Connected', resting: 'Idle' };
    this.state.dataset.phase = presence;
    this.state.textContent = labels[presence ?? ''] ?? 'Not connected';
    this.connect.hidden = !session || (presence ?? '') in labels;
    const isDown = presence !== 'connected' && presence !== 'resting';
    const failure = isDown && session ? session.files_problem || (session.vm === this.failure.vm ? this.failure.text : '') : '';
    this.note.textContent = this.sessions.problem || (session ? failure : this.chosen ? STOPPED : NO_SESSION);
    this.note.classList.toggle('agentcore-failure', Boolean(this.sessions.problem || failure));
  }

  private drawChoice(): void {
    const { own } = this;
    const options = [
      new Option(own ? `This notebook: ${nameOf(own)}` : 'The current notebook', ''),
      ...this.sessions.listing.sessions.map(session => new Option(nameOf(session), keyOf(session)))
    ];
    // Replacing them would close the list under the pointer.
    if (options.length !== this.choice.length || options.some((each, at) => !each.isEqualNode(this.choice[at]))) {
      this.choice.replaceChildren(...options);
    }
    this.choice.value = this.chosen;
  }
}
