/** One VM's drive and browser, and the rule for when they may dial it. */

import { Notification } from '@jupyterlab/apputils';
import { IDocumentManager } from '@jupyterlab/docmanager';
import { Contents } from '@jupyterlab/services';

import { ISession } from '../api';
import { Sessions } from '../sessions/sessions';
import { VmBrowser } from './browser';
import { VmDrive } from './drive';
import { VmModel } from './model';

export const STOPPED = 'That VM was stopped or has ended, and its files are gone.';

/** Why we would connect: the user has asked to, or has asked for something that needs it, or neither. */
export type Reason = 'asked' | 'needed' | 'following';

export class VmFiles {
  readonly browser: VmBrowser;
  readonly drive: VmDrive;
  /** Where a new shell starts. It is known once we have connected. */
  private home = '';
  private connecting: Promise<boolean> | null = null;

  constructor(
    private readonly sessions: Sessions,
    private readonly documents: IDocumentManager,
    vm: string,
    openTerminal: (folder: string) => void
  ) {
    this.drive = new VmDrive(sessions.api, vm, () => this.connect('needed'));
    documents.services.contents.addDrive(this.drive);
    this.browser = new VmBrowser(new VmModel(documents, this.drive), openTerminal);
  }

  get session(): ISession | undefined {
    return this.sessions.withVm(this.drive.vm);
  }

  get isConnecting(): boolean {
    return this.connecting !== null;
  }

  get hasConnected(): boolean {
    return this.home !== '';
  }

  async mayRun(): Promise<boolean> {
    await this.sessions.refresh();
    return this.session !== undefined;
  }

  /** Returns false if that might start a VM, and the user hasn't agreed. */
  connect(reason: Reason): Promise<boolean> {
    this.connecting ??= this.dial(reason).finally(async () => {
      await this.sessions.refresh();
      this.connecting = null;
      this.sessions.changed.emit();
    });
    this.sessions.changed.emit();
    return this.connecting;
  }

  /** By default, the shell's directory. */
  async showFolder(folder?: string): Promise<void> {
    const views = this.session ? this.sessions.viewsOn(this.session) : [];
    const current = views.find(view => view === this.sessions.currentLink?.view) ?? views[0];
    await this.browser.model.cd(folder ?? (current?.directory || this.home));
  }

  withLineEndsOf(old: string, text: string): Promise<string> {
    return this.sessions.api.withLineEndsOf(old, text);
  }

  open(path: string): void {
    this.documents.openOrReveal(`${this.drive.name}:${path.slice(1)}`);
  }

  async saveOver(base: string, path: string, draft: Partial<Contents.IModel>): Promise<Contents.IModel> {
    const saved = await this.drive.saveOver(base, path.slice(1), draft);
    void this.browser.model.follow();
    return saved;
  }

  private async dial(reason: Reason): Promise<boolean> {
    await this.sessions.refresh();
    const { session } = this;
    if (!session) {
      throw new Error(STOPPED);
    }
    const isInDoubt = session.state !== 'running' && (reason !== 'asked' || session.files === 'lost');
    if (reason === 'following' ? !session.is_held : !(await this.sessions.mayJoin(session, isInDoubt))) {
      return false;
    }
    const { directory, news } = await this.sessions.api.connectFiles(session.vm);
    this.home = directory;
    if (news) {
      Notification.warning(news, { autoClose: false });
    }
    return true;
  }
}
