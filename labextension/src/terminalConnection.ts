/** What JupyterLab's own terminal needs of a connection, over the server's relay. */

import { Terminal } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

import { Api } from './api';
import { ILinkView } from './link';

const TAKEN_OVER = 4000;
const RETRY_MILLISECONDS = 1000;
// The server refuses messages over 10 MB.
const CHUNK = 1_000_000;

export class TerminalConnection {
  readonly messageReceived = new Signal<this, Terminal.IMessage>(this);
  readonly connectionStatusChanged = new Signal<this, Terminal.ConnectionStatus>(this);
  readonly disposed = new Signal<this, void>(this);
  readonly linkChanged = new Signal<this, ILinkView>(this);
  connectionStatus: Terminal.ConnectionStatus = 'connecting';
  isDisposed = false;
  private socket!: WebSocket;
  private size: object | null = null;
  private isTakenOver = false;

  constructor(
    private readonly api: Api,
    readonly name: string
  ) {
    this.open();
  }

  send({ type, content = [] }: Terminal.IMessage): void {
    if (type === 'set_size') {
      this.size = { type: 'resize', rows: content[0], columns: content[1] };
      this.transmit(JSON.stringify(this.size));
    } else if (type === 'stdin') {
      const bytes = new TextEncoder().encode(String(content[0]));
      for (let start = 0; start < bytes.length; start += CHUNK) {
        this.transmit(bytes.subarray(start, start + CHUNK));
      }
    }
  }

  reconnect(): Promise<void> {
    if (this.socket.readyState === WebSocket.CLOSED) {
      this.open();
    } else {
      this.transmit(JSON.stringify({ type: 'reconnect' }));
    }
    return Promise.resolve();
  }

  shutdown(): Promise<void> {
    this.isDisposed = true;
    this.socket.close();
    // The terminal is then the other page's to end.
    return this.isTakenOver ? Promise.resolve() : this.api.closeTerminal(this.name);
  }

  private open(): void {
    const decoder = new TextDecoder();
    const show = (text: string) => this.messageReceived.emit({ type: 'stdout', content: [text] });
    this.socket = this.api.terminalSocket(this.name);
    this.socket.binaryType = 'arraybuffer';
    this.socket.onopen = () => {
      this.isTakenOver = false;
      // The server starts with the history.
      show('\x1bc');
      if (this.size) {
        this.transmit(JSON.stringify(this.size));
      }
      this.connectionStatus = 'connected';
      this.connectionStatusChanged.emit('connected');
    };
    this.socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
      if (typeof data === 'string') {
        this.linkChanged.emit(JSON.parse(data) as ILinkView);
      } else {
        show(decoder.decode(data, { stream: true }));
      }
    };
    this.socket.onclose = ({ code }) => {
      if (code === TAKEN_OVER) {
        this.isTakenOver = true;
        this.report('taken over', 'Taken over', 'Another page shows this terminal.');
      } else if (!this.isDisposed) {
        this.report('reconnecting', 'Reconnecting', "Jupyter's server can't be reached.");
        setTimeout(() => void this.retry(), RETRY_MILLISECONDS);
      }
    };
  }

  private async retry(): Promise<void> {
    const exists = await this.api.terminal(this.name).catch(() => true);
    if (!exists) {
      this.report('ended', 'Ended', 'The server no longer has this terminal.');
    } else if (!this.isDisposed && this.socket.readyState === WebSocket.CLOSED) {
      this.open();
    }
  }

  private report(phase: string, label: string, detail: string): void {
    this.linkChanged.emit({ phase, label, detail, now: 0, nextTry: null, roundTrip: null });
  }

  private transmit(data: string | Uint8Array): void {
    if (this.socket.readyState === WebSocket.OPEN) {
      this.socket.send(data);
    }
  }
}
