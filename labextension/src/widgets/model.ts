/** What both widget views need of anywidget. */

import { element } from '../dom';

export interface IMessage {
  type: string;
}

export type Listener = (message: IMessage, buffers: DataView<ArrayBuffer>[]) => void;

export interface IModel<State> {
  get<K extends keyof State>(name: K): State[K];
  on(event: string, listener: Listener): void;
  off(event: string, listener: Listener): void;
  send(message: object, callbacks?: undefined, buffers?: ArrayBuffer[]): void;
}

export interface IContext<State> {
  model: IModel<State>;
  el: HTMLElement;
}

export function listen<State>(model: IModel<State>, event: string, listener: Listener, signal: AbortSignal): void {
  model.on(event, listener);
  signal.addEventListener('abort', () => model.off(event, listener));
}

/** Fills a view, and keeps the notebook's shortcuts away from the keys typed in it. */
export function mount(el: HTMLElement, css: string, ...children: Node[]): void {
  el.classList.add('agentcore-widget');
  el.dataset.lmSuppressShortcuts = 'true';
  el.append(element('style', {}, css), ...children);
}
