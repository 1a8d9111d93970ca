/** One VM's drive and browser, and the rule for when they may dial it. */

import { Dialog, Notification } from '@jupyterlab/apputils';
import { IDocumentManager } from '@jupyterlab/docmanager';

import { confirm } from '../confirmation';
import { nameOf, Sessions } from '../sessions/sessions';
import { VmBrowser } from './browser';
import { VmDrive } from './drive';

export const STOPPED = 'That VM was stopped, and its files are gone.';

export class VmFiles {
  readonly browser: VmBrowser;
  private readonly drive: VmDrive;
  /** Where a new shell starts. It is known once we have connected. */
  private home = '';
  private connecting: Promise<boolean> | null = null;

  constructor(
    private readonly sessions: Sessions,
    private readonly documents: IDocumentManager,
    private readonly vm: string,
    openTerminal: (folder: string) => void
  ) {
    this.drive = new VmDrive(sessions.api, vm, () => this.connect(false));
    documents.services.contents.addDrive(this.drive);
    this.browser = new VmBrowser(documents, this.drive.name, openTerminal);
  }

  get isConnecting(): boolean {
    return this.connecting !== null;
  }

  get hasConnected(): boolean {
    return this.home !== '';
  }

  /** Returns false if the user declines. `isAsked` says that they have just asked for this VM's files. */
  connect(isAsked: boolean): Promise<boolean> {
    this.connecting ??= this.dial(isAsked).finally(() => {
      this.connecting = null;
      this.sessions.changed.emit();
    });
    this.sessions.changed.emit();
    return this.connecting;
  }

  /** By default, the shell's directory. */
  async showFolder(folder?: string): Promise<void> {
    const session = this.sessions.withVm(this.vm);
    const views = session ? this.sessions.viewsOn(session) : [];
    const current = views.find(view => view === this.sessions.currentLink?.view) ?? views[0];
    await this.browser.model.cd(folder ?? (current?.directory || this.home));
  }

  open(path: string): void {
    this.documents.openOrReveal(`${this.drive.name}:${path.slice(1)}`);
  }

  private async dial(isAsked: boolean): Promise<boolean> {
    await this.sessions.refresh();
    const session = this.sessions.withVm(this.vm);
    if (!session) {
      throw new Error(STOPPED);
    }
    const isSafe = isAsked ? this.sessions.seemsToRun(session) : this.sessions.isLive(session);
    const doubt = `AWS can't say whether the VM of ${nameOf(session)} still runs. If it has ended, connecting starts a new one, which is billed and has none of its files.`;
    if (!isSafe && !(await confirm('Connect to this VM?', doubt, Dialog.okButton({ label: 'Connect' })))) {
      return false;
    }
    const { directory, news } = await this.sessions.api.connectFiles(this.vm);
    this.home = directory;
    if (news) {
      Notification.warning(news, { autoClose: false });
    }
    await this.sessions.refresh();
    return true;
  }
}
