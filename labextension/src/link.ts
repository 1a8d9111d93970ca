/** The link's state as the Python side sends it, and how it is shown everywhere. */

import { element } from './dom';

export interface ILinkView {
  phase: string;
  label: string;
  detail: string;
  /** Times are seconds on the sender's clock, which read `now` when it sent this. */
  now: number;
  nextTry: number | null;
  roundTrip: number | null;
}

export interface INotebookView extends ILinkView {
  target: string;
  session: string;
  lost: string;
  /** What `connect` was given. */
  flags: Record<string, string | null | undefined>;
  directory?: string;
  name?: string;
  reattach?: string;
  /** The VM's state in words, or empty if it is not on record. */
  vm?: string;
  /** The last connection that was made. `word` is its target as it was given, or null if only the ARN will do. */
  reached?: { target: string; word: string | null; profile: string | null; isNamed: boolean } | null;
  sessionName?: string | null;
  started?: number;
  background?: { id: string; title: string; started: number }[];
  forwards?: { port: number; url: string; localPort: number }[];
}

/** Whether a target's ARN is meant by a word. It ends in the id, which is the name and a suffix. */
export function isCalled(arn: string, word: string): boolean {
  const id = arn.replace(/.*\//, '');
  return [arn, id, id.replace(/-\w+$/, '')].includes(word);
}

/** "Ended" would be read as the end of the bill. */
export function besideVm(view: INotebookView, mayRun: boolean): ILinkView {
  return view.phase === 'ended' && mayRun ? { ...view, label: 'No shell' } : view;
}

export function span(seconds: number): string {
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) {
    return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  }
  return minutes > 0 ? `${minutes} min` : `${Math.max(Math.floor(seconds), 0)} s`;
}

export function canDetach(view: ILinkView): boolean {
  return ['connecting', 'connected', 'reconnecting'].includes(view.phase);
}

export function canReconnect(view: ILinkView): boolean {
  return view.phase !== 'connected' && view.phase !== 'connecting';
}

/** The state in words and colour, with a countdown to the next try. */
export class StateLabel {
  readonly node = element('span', { className: 'agentcore-state' });
  private view: ILinkView | null = null;
  private received = 0;
  private timer = 0;

  constructor(private readonly prefix = '') {}

  /** The sender's clock. */
  get now(): number {
    return (this.view?.now ?? 0) + (performance.now() - this.received) / 1000;
  }

  show(view: ILinkView): void {
    this.view = view;
    this.received = performance.now();
    this.draw(view);
  }

  private draw(view: ILinkView): void {
    const wait = Math.ceil((view.nextTry ?? 0) - this.now);
    this.node.dataset.phase = view.phase;
    this.node.textContent = this.prefix + view.label + (wait > 0 ? `, next try in ${wait} s` : '');
    clearTimeout(this.timer);
    if (wait > 0) {
      this.timer = setTimeout(() => this.draw(view), 500);
    }
  }
}
