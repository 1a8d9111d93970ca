/** One VM's files, as a drive. Each VM has its own, so an open file never moves to another. */

import { Notification } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { Contents, Drive, ServerConnection } from '@jupyterlab/services';

import { Api } from '../api';

export const DRIVE_PREFIX = 'agentcore-';

const DOWNLOAD_ONLY = 413;
const NOT_CONNECTED = 428;

function statusOf(error: unknown): number {
  return error instanceof ServerConnection.ResponseError ? error.response.status : 0;
}

export class VmDrive extends Drive {
  private justSaved: Contents.IModel | null = null;

  /** `connect` asks the user if need be, and says whether the VM is then connected. */
  constructor(
    private readonly api: Api,
    private readonly vm: string,
    private readonly connect: () => Promise<boolean>
  ) {
    super({ name: DRIVE_PREFIX + vm, apiEndpoint: `agentcore/api/vms/${vm}/contents`, serverSettings: api.settings });
  }

  async get(path: string, options: Contents.IFetchOptions = {}): Promise<Contents.IModel> {
    // JupyterLab asks for the hash of what it has saved. The VM's answer could be that of a later change.
    if (this.justSaved?.path === path && options.hash && !options.content) {
      return this.justSaved;
    }
    try {
      return await this.connected(() => super.get(path, { ...options, contentProviderId: undefined }));
    } catch (error) {
      if (statusOf(error) === DOWNLOAD_ONLY) {
        this.offerDownload(path);
      }
      throw error;
    }
  }

  async save(path: string, options: Partial<Contents.IModel> = {}): Promise<Contents.IModel> {
    this.justSaved = await this.connected(() => super.save(path, { ...options, contentProviderId: undefined }));
    setTimeout(() => (this.justSaved = null));
    return this.justSaved;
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

  /** Checkpoints would litter the agent's folders. */
  listCheckpoints(): Promise<Contents.ICheckpointModel[]> {
    return Promise.resolve([]);
  }

  createCheckpoint(): Promise<Contents.ICheckpointModel> {
    return Promise.resolve({ id: '', last_modified: '' });
  }

  private async connected<T>(request: () => Promise<T>): Promise<T> {
    try {
      return await request();
    } catch (error) {
      if (statusOf(error) === NOT_CONNECTED && (await this.connect())) {
        return request();
      }
      throw error;
    }
  }

  private offerDownload(path: string): void {
    const download = async () => Object.assign(document.createElement('a'), { href: await this.getDownloadUrl(path), download: '' }).click();
    Notification.info(`${PathExt.basename(path)} can't be opened here.`, {
      autoClose: false,
      actions: [{ label: 'Download', callback: () => void download() }]
    });
  }
}
