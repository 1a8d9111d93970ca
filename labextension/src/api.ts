/** The server extension's routes. */

import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

export interface ISession {
  target: string;
  session_id: string;
  name: string | null;
  profile: string | null;
  last_used: number;
  /** The seconds for which its VM lives with no connection. */
  idle_limit: number;
  /** The name of its VM. A session that is stopped and started again has another. */
  vm: string;
  /** The state of the server's link for its files. */
  files: 'absent' | 'connected' | 'resting' | 'lost';
}

export interface IListing {
  sessions: ISession[];
  terminals: ITerminalInfo[];
}

export interface IKernelInfo extends IChoice {
  usesAgentCore: boolean;
  session: string | null;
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
  session_id: string;
}

export interface ITargets {
  targets: { name: string; arn: string }[];
  problems: string[];
  profiles: string[];
}

export class Api {
  constructor(readonly settings: ServerConnection.ISettings) {}

  sessions(): Promise<IListing> {
    return this.request('GET', 'sessions');
  }

  async stop(session: string): Promise<void> {
    await this.request('DELETE', `sessions/${encodeURIComponent(session)}`);
  }

  targets(profile: string): Promise<ITargets> {
    return this.request('GET', `targets${URLExt.objectToQueryString({ profile })}`);
  }

  kernel(id: string): Promise<IKernelInfo> {
    return this.request('GET', `kernels/${id}`);
  }

  /** Returns the directory in which a new shell starts, and any news, such as that the VM is new. */
  connectFiles(vm: string): Promise<{ directory: string; news: string }> {
    return this.request('POST', `vms/${vm}/connection`);
  }

  async checkFiles(vm: string): Promise<void> {
    await this.request('GET', `vms/${vm}/connection`);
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
    if (!response.ok) {
      throw await ServerConnection.ResponseError.create(response);
    }
    return (response.status === 204 ? null : await response.json()) as T;
  }
}
