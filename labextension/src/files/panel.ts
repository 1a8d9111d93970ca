/** The sidebar's tab: a choice of session, its state, and its file browser. */

import { Message } from '@lumino/messaging';
import { Signal } from '@lumino/signaling';
import { Panel, Widget } from '@lumino/widgets';

import { ISession } from '../api';
import { button, element } from '../dom';
import { vmIcon } from '../names';
import { nameOf, Sessions } from '../sessions/sessions';
import { STOPPED, VmFiles } from './vmFiles';

const NO_SESSION = 'This tab shows the files of a VM. Connect a notebook, or pick a session above.';

export class FilesPanel extends Panel {
  readonly shown = new Signal<this, void>(this);
  private readonly known = new Map<string, VmFiles>();
  /** A VM's name. Empty, it stands for that of the current notebook. */
  private chosen = '';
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
      void this.browseIfLive();
    };
    sessions.changed.connect(() => this.draw());
    this.draw();
  }

  /** The files that are shown. */
  get files(): VmFiles | undefined {
    return this.known.get(this.session?.vm ?? '');
  }

  get session(): ISession | undefined {
    return this.chosen ? this.sessions.withVm(this.chosen) : this.sessions.at(this.sessions.currentLink?.view);
  }

  choose({ vm }: ISession): void {
    this.chosen = vm === this.sessions.at(this.sessions.currentLink?.view)?.vm ? '' : vm;
    this.draw();
  }

  /** Connects, as the user has asked to. Without a folder, it stays where it was. */
  async browse(folder?: string): Promise<VmFiles | undefined> {
    const vm = this.session?.vm;
    if (!vm) {
      return;
    }
    const files = this.known.get(vm) ?? this.add(vm);
    const stays = files.hasConnected && folder === undefined;
    this.failure = { vm, text: '' };
    try {
      if (await files.connect(true)) {
        await (stays ? files.browser.model.refresh() : files.showFolder(folder));
        return files;
      }
    } catch (error) {
      this.failure = { vm, text: (error as Error).message };
      this.draw();
    }
  }

  /** A dial is harmless while another link shows that the VM runs. */
  async browseIfLive(): Promise<void> {
    if (this.session && this.sessions.isLive(this.session)) {
      await this.browse();
    }
  }

  protected onAfterShow(message: Message): void {
    super.onAfterShow(message);
    this.shown.emit();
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
    const failure = session?.vm === this.failure.vm ? this.failure.text : '';
    this.note.textContent = this.sessions.problem || (session ? failure : this.chosen ? STOPPED : NO_SESSION);
  }

  private drawChoice(): void {
    const own = this.sessions.at(this.sessions.currentLink?.view);
    const options = [
      new Option(own ? `This notebook: ${nameOf(own)}` : 'The current notebook', ''),
      ...this.sessions.listing.sessions.map(session => new Option(nameOf(session), session.vm))
    ];
    // Replacing them would close the list under the pointer.
    if (options.length !== this.choice.length || options.some((each, at) => !each.isEqualNode(this.choice[at]))) {
      this.choice.replaceChildren(...options);
    }
    this.choice.value = this.chosen;
  }
}
