/** Keeps keys that were meant for one input box away from the notebook, and from the next box. */

import { NotebookPanel } from '@jupyterlab/notebook';

export const BOX_CLASS = 'jp-OutputArea-stdin-item';
const HOLDING_CLASS = 'agentcore-holds-box';
const DROPPED = 'No question is open, so what you type is dropped. Escape goes back to the notebook.';
/** Typing has ended after this long: once Enter is pressed, without it, and in the midst of an answer. */
const AFTER_ENTER_MS = 200;
const PAUSE_MS = 1000;
const MID_ANSWER_MS = 3000;
const MODIFIERS = ['Shift', 'Control', 'Alt', 'Meta', 'CapsLock'];

/**
 * From the end of a box until the next box or the end of the cell, the focus rests here, outside the
 * notebook. A click or Escape takes it back. A new box stays hidden for as long as the typing goes on.
 */
export class KeyCatcher {
  private readonly node = document.createElement('div');
  private typingUntil = 0;
  private pause = PAUSE_MS;
  private timer = 0;

  /** `nextBox` gives the field of the box that waits for an answer. */
  constructor(
    private readonly panel: NotebookPanel,
    private readonly nextBox: () => HTMLInputElement | null
  ) {
    const { node } = this;
    node.className = 'agentcore-catcher';
    node.tabIndex = -1;
    node.setAttribute('aria-live', 'polite');
    node.addEventListener('keydown', event => this.drop(event));
    // As it removes an old box, JupyterLab takes the focus for an instant.
    node.addEventListener('blur', () => setTimeout(() => document.activeElement === node || this.stepAside()));
    panel.node.append(node);
    panel.content.node.addEventListener('keydown', event => this.noteKey(event), true);
    panel.sessionContext.statusChanged.connect(() => this.review());
  }

  /** The box that had the focus has had its answer. */
  afterAnswer(): void {
    this.typingUntil = 0;
    this.pause = PAUSE_MS;
    // JupyterLab first puts the focus back into that box.
    setTimeout(() => document.activeElement?.closest('.jp-OutputArea-stdin-hiding') && this.take());
  }

  /** The box that has the focus is about to go unanswered. Its answer may be begun, or be on its way. */
  afterTimeout(isBegun: boolean): void {
    this.pause = isBegun ? MID_ANSWER_MS : PAUSE_MS;
    this.typingUntil = performance.now() + this.pause;
    this.node.textContent = DROPPED;
    this.take();
  }

  /** A box is about to be added, and would take the focus. */
  beforeBox(): void {
    if (this.panel.node.contains(document.activeElement) && performance.now() < this.typingUntil) {
      this.panel.addClass(HOLDING_CLASS);
      this.take();
    }
  }

  private take(): void {
    this.node.focus({ preventScroll: true });
    this.review();
  }

  private noteKey(event: KeyboardEvent): void {
    if (!MODIFIERS.includes(event.key)) {
      this.typingUntil = event.key === 'Enter' ? 0 : performance.now() + PAUSE_MS;
    }
  }

  private drop(event: KeyboardEvent): void {
    if (event.key === 'Escape') {
      this.giveBack();
    } else if (!event.ctrlKey && !event.metaKey && !/^F\d/.test(event.key)) {
      event.preventDefault();
      event.stopPropagation();
      if (!MODIFIERS.includes(event.key)) {
        this.pause = event.key === 'Enter' ? PAUSE_MS : this.pause;
        this.typingUntil = performance.now() + (event.key === 'Enter' ? AFTER_ENTER_MS : this.pause);
        this.node.textContent = DROPPED;
        this.review();
      }
    }
  }

  private review(): void {
    clearTimeout(this.timer);
    if (document.activeElement === this.node) {
      // A kernel is idle for an instant between two cells.
      const wait = Math.max(this.typingUntil - performance.now(), 100);
      const isBusy = () => this.panel.sessionContext.session?.kernel?.status === 'busy';
      this.timer = window.setTimeout(() => (this.nextBox() || !isBusy()) && this.giveBack(), wait);
    }
  }

  private giveBack(): void {
    this.stepAside();
    const box = this.nextBox();
    if (box) {
      box.focus();
    } else {
      this.panel.content.activate();
    }
  }

  private stepAside(): void {
    clearTimeout(this.timer);
    this.typingUntil = 0;
    this.node.textContent = '';
    this.panel.removeClass(HOLDING_CLASS);
  }
}
