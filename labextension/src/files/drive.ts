/** One VM's files, as a drive. Each VM has its own, so an open file never moves to another. */

import { Notification } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { Contents, Drive } from '@jupyterlab/services';

import { Api, Conflict, Status, statusOf } from '../api';
import { download } from '../dom';
import { mustBeShown } from './messages';
import { DRIVE_PREFIX } from './paths';

export class VmDrive extends Drive {
  /** The text of each file that was read and mixes line ends. The editor makes them all alike. */
  readonly mixedTexts = new Map<string, string>();

  /** Paths that are being uploaded, and that nobody has agreed to replace. */
  readonly newPaths = new Set<string>();

  /** `connect` asks the user if need be, and says whether the VM is then connected. */
  constructor(
    private readonly api: Api,
    readonly vm: string,
    private readonly connect: () => Promise<boolean>
  ) {
    super({ name: DRIVE_PREFIX + vm, apiEndpoint: `agentcore/api/vms/${vm}/contents`, serverSettings: api.settings });
  }

  async get(path: string, options: Contents.IFetchOptions = {}): Promise<Contents.IModel> {
    try {
      const found = await this.connected(() => super.get(path, { ...options, contentProviderId: undefined }));
      if (found.format === 'text') {
        const text = found.content as string;
        const isMixed = [/\r\n/, /\r(?!\n)/, /(?<!\r)\n/].filter(end => end.test(text)).length > 1;
        this.mixedTexts.delete(`/${path}`);
        if (isMixed) {
          this.mixedTexts.set(`/${path}`, text);
        }
      }
      return found;
    } catch (error) {
      if (statusOf(error) === Status.DownloadOnly) {
        this.offerDownload(path);
      }
      throw error;
    }
  }

  /** Lists a folder, and never asks to connect. */
  async peek(path: string): Promise<Contents.IModel> {
    const found = await super.get(path, { content: true });
    const withDrive = (model: Contents.IModel) => ({ ...model, path: `${this.name}:${model.path}` });
    if (found.type !== 'directory') {
      throw new Error('It is no longer a folder.');
    }
    return { ...withDrive(found), content: (found.content as Contents.IModel[]).map(withDrive) };
  }

  save(path: string, options: Partial<Contents.IModel> = {}): Promise<Contents.IModel> {
    if (this.newPaths.has(path)) {
      return this.saveOver('', path, options).catch((error: unknown) => {
        const isTaken = error instanceof Conflict || statusOf(error) === Status.Exists;
        throw isTaken ? new Error(`${PathExt.basename(path)} appeared on the VM meanwhile. To replace it, upload again.`) : error;
      });
    }
    return this.connected(() => super.save(path, { ...options, contentProviderId: undefined }));
  }

  /** Throws a Conflict unless the file has the hash `base`, or is absent and that is empty. */
  async saveOver(base: string, path: string, options: Partial<Contents.IModel>): Promise<Contents.IModel> {
    const saved = await this.connected(() => this.api.saveFile(this.vm, path, { ...options, base_hash: base }));
    return { ...saved, path: `${this.name}:${path}` };
  }

  newUntitled(options?: Contents.ICreateOptions): Promise<Contents.IModel> {
    return this.connected(() => super.newUntitled(options));
  }

  delete(path: string): Promise<void> {
    return this.connected(() => super.delete(path));
  }

  rename(path: string, newPath: string): Promise<Contents.IModel> {
    return this.connected(() => super.rename(path, newPath));
  }

  copy(path: string, folder: string): Promise<Contents.IModel> {
    return this.connected(() => super.copy(path, folder));
  }

  async getDownloadUrl(path: string): Promise<string> {
    await this.connected(() => this.api.checkFiles(this.vm));
    // The query of an ordinary download shows that it comes from this page.
    return this.api.downloadUrl(this.vm, path) + new URL(await super.getDownloadUrl(path), location.href).search;
  }

  /** The browser could not say why a download has failed, so that is found out first. */
  async download(path: string): Promise<void> {
    await this.connected(() => this.api.checkFiles(this.vm, path));
    download(await this.getDownloadUrl(path));
  }

  /** Checkpoints would litter the agent's folders. */
  listCheckpoints(): Promise<Contents.ICheckpointModel[]> {
    return Promise.resolve([]);
  }

  createCheckpoint(): Promise<Contents.ICheckpointModel> {
    return Promise.resolve({ id: '', last_modified: '' });
  }

  private connected<T>(request: () => Promise<T>): Promise<T> {
    const connectAndRepeat = async (error: unknown) => {
      if (statusOf(error) === Status.NotConnected && (await this.connect())) {
        return request();
      }
      throw error;
    };
    return mustBeShown(request().catch(connectAndRepeat));
  }

  private offerDownload(path: string): void {
    Notification.info(`${PathExt.basename(path)} can't be opened here.`, {
      autoClose: false,
      actions: [{ label: 'Download', callback: () => void this.download(path) }]
    });
  }
}
