/** The server extension's routes. */

import { URLExt } from '@jupyterlab/coreutils';
import { Contents, ServerConnection } from '@jupyterlab/services';

export interface ISession {
  target: string;
  session_id: string;
  name: string | null;
  profile: string | null;
  /** The name of its VM. The session's next VM has another. */
  vm: string;
  /** Of the VM, and not of any one link. The next three are words too: see jupyter/server/overview.py. */
  state: 'running' | 'probably running' | 'probably expired';
  age: string;
  outlook: string;
  users: string[];
  /** Whether something other than a file browser is connected, so that a dial can start nothing. */
  is_held: boolean;
  /** The state of the server's link for its files. */
  files: 'absent' | 'connected' | 'resting' | 'lost';
  files_problem: string;
}

export interface IListing {
  sessions: ISession[];
  terminals: ITerminalInfo[];
}

export interface IKernelInfo extends IChoice {
  usesAgentCore: boolean;
  session: string | null;
  flags: Record<string, string | null>;
}

export interface IChoice {
  target: string;
  profile?: string | null;
  session_id?: string;
}

export interface ITerminalInfo {
  /** Null when the server knows no target, and the user must pick one. */
  name: string | null;
  title: string;
  label: string;
  target: string;
  session_id: string;
}

export interface ITargets {
  targets: { name: string; arn: string }[];
  problems: string[];
  profiles: string[];
}

export enum Status {
  NotFound = 404,
  Exists = 409,
  VmGone = 410,
  Conflict = 412,
  DownloadOnly = 413,
  NotConnected = 428
}

export function statusOf(error: unknown): Status | null {
  return error instanceof ServerConnection.ResponseError ? error.response.status : null;
}

/** A file is not the version that a save expected. */
export class Conflict extends Error {
  /** Of the version that is there, and empty if the file is gone. */
  hash = '';
  difference = '';
}

export class Api {
  constructor(readonly settings: ServerConnection.ISettings) {}

  sessions(): Promise<IListing> {
    return this.request('GET', 'sessions');
  }

  async stop({ target, session_id }: ISession): Promise<void> {
    await this.request('DELETE', `sessions/${encodeURIComponent(session_id)}${URLExt.objectToQueryString({ target })}`);
  }

  targets(profile: string): Promise<ITargets> {
    return this.request('GET', `targets${URLExt.objectToQueryString({ profile })}`);
  }

  kernel(id: string): Promise<IKernelInfo> {
    return this.request('GET', `kernels/${id}`);
  }

  async noteSavedChoice(kernelId: string, { target, profile = null }: IChoice): Promise<void> {
    await this.request('PUT', `kernels/${kernelId}`, { target, profile });
  }

  /** Returns the directory in which a new shell starts, and any news, such as that the VM is new. */
  connectFiles(vm: string): Promise<{ directory: string; news: string }> {
    return this.request('POST', `vms/${vm}/connection`);
  }

  /** With a path, also that the file can be read. */
  async checkFiles(vm: string, path = ''): Promise<void> {
    await this.request('GET', `vms/${vm}/connection${URLExt.objectToQueryString({ path })}`);
  }

  saveFile(vm: string, path: string, model: object): Promise<Contents.IModel> {
    return this.request('PUT', `vms/${vm}/contents/${URLExt.encodeParts(path)}`, model);
  }

  async withLineEndsOf(old: string, text: string): Promise<string> {
    return (await this.request<{ text: string }>('POST', 'line-ends', { old, new: text })).text;
  }

  downloadUrl(vm: string, path: string): string {
    return `${this.root}/vms/${vm}/download/${URLExt.encodeParts(path)}`;
  }

  async terminal(name: string): Promise<ITerminalInfo | undefined> {
    const { terminals } = await this.request<{ terminals: ITerminalInfo[] }>('GET', 'terminals');
    return terminals.find(terminal => terminal.name === name);
  }

  openTerminal(where: IChoice | { kernel_id?: string } | { vm: string; cwd?: string }): Promise<ITerminalInfo> {
    return this.request('POST', 'terminals', where);
  }

  async closeTerminal(name: string): Promise<void> {
    await this.request('DELETE', `terminals/${name}`);
  }

  terminalSocket(name: string): WebSocket {
    const { wsUrl, token, appendToken } = this.settings;
    const query = appendToken && token ? URLExt.objectToQueryString({ token }) : '';
    return new this.settings.WebSocket(URLExt.join(wsUrl, 'agentcore/api/terminals', name, 'socket') + query);
  }

  private get root(): string {
    return URLExt.join(this.settings.baseUrl, 'agentcore/api');
  }

  private async request<T>(method: string, path: string, body?: object): Promise<T> {
    const url = `${this.root}/${path}`;
    const response = await ServerConnection.makeRequest(url, { method, body: JSON.stringify(body) }, this.settings);
    if ((response.status as Status) === Status.Conflict) {
      throw Object.assign(new Conflict(), (await response.json()) as object);
    }
    if (!response.ok) {
      throw await ServerConnection.ResponseError.create(response);
    }
    return (response.status === 204 ? null : await response.json()) as T;
  }
}
