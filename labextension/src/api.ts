/** The server extension's routes. */

import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

export interface ISession {
  target: string;
  session_id: string;
  profile: string | null;
  started: number;
  last_used: number;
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
  session_id: string;
}

export interface ITargets {
  targets: { name: string; arn: string }[];
  problems: string[];
  profiles: string[];
}

export class Api {
  constructor(private readonly settings: ServerConnection.ISettings) {}

  async sessions(): Promise<ISession[]> {
    return (await this.request<{ sessions: ISession[] }>('GET', 'sessions')).sessions;
  }

  async stop(session: string): Promise<void> {
    await this.request('DELETE', `sessions/${encodeURIComponent(session)}`);
  }

  targets(profile: string): Promise<ITargets> {
    return this.request('GET', `targets${URLExt.objectToQueryString({ profile })}`);
  }

  async usesAgentCore(kernelId: string): Promise<boolean> {
    return (await this.request<{ usesAgentCore: boolean }>('GET', `kernels/${kernelId}`)).usesAgentCore;
  }

  async terminal(name: string): Promise<ITerminalInfo | undefined> {
    const { terminals } = await this.request<{ terminals: ITerminalInfo[] }>('GET', 'terminals');
    return terminals.find(terminal => terminal.name === name);
  }

  openTerminal(where: IChoice | { kernel_id?: string }): Promise<ITerminalInfo> {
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

  private async request<T>(method: string, path: string, body?: object): Promise<T> {
    const url = `${URLExt.join(this.settings.baseUrl, 'agentcore/api')}/${path}`;
    const response = await ServerConnection.makeRequest(url, { method, body: JSON.stringify(body) }, this.settings);
    if (!response.ok) {
      throw await ServerConnection.ResponseError.create(response);
    }
    return (response.status === 204 ? null : await response.json()) as T;
  }
}
