/** Keeps keys that were meant for one input box away from the notebook, and from the next box. */

import { NotebookPanel } from '@jupyterlab/notebook';

export const BOX_CLASS = 'jp-OutputArea-stdin-item';
const HOLDING_CLASS = 'agentcore-holds-box';
const DROPPED = 'Keys typed between questions are dropped. To go on, stop typing or press Escape.';
const MODIFIERS = ['Shift', 'Control', 'Alt', 'Meta', 'CapsLock'];

/** How long after a key the typing counts as over. */
const AFTER_ENTER_MS = 200;
const PAUSE_MS = 1000;
/** The same after a timeout: if the answer may be on its way, and if it had been begun. */
const LATE_ANSWER_MS = 2000;
const MID_ANSWER_MS = 3000;
/** How much longer the notebook then waits, where a stray key does more harm than in a box. */
const NOTEBOOK_MS = 3000;

/**
 * From the end of a box until the next box or the end of the cell, the focus rests here, outside the
 * notebook. A click or Escape takes it back. A new box stays hidden for as long as the typing goes on.
 */
export class KeyCatcher {
  private readonly node = document.createElement('div');
  private typingUntil = 0;
  private pause = PAUSE_MS;
  private timer = 0;
  /** Whether the user has clicked in the notebook since the cell began. */
  private hasClicked = false;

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
    panel.content.node.addEventListener('pointerdown', () => (this.hasClicked = true), true);
    panel.sessionContext.statusChanged.connect((_, status) => {
      this.hasClicked &&= status !== 'busy';
      this.review();
    });
  }

  /** The box that had the focus has had its answer. */
  afterAnswer(): void {
    this.typingUntil = 0;
    this.pause = PAUSE_MS;
    // JupyterLab first puts the focus back into that box.
    setTimeout(() => document.activeElement?.closest('.jp-OutputArea-stdin-hiding') && this.take());
  }

  /** The box that had the focus has gone unanswered. One that a loop asks again and again holds up no other. */
  afterTimeout(isBegun: boolean, isRepeated: boolean): void {
    this.pause = isBegun ? MID_ANSWER_MS : LATE_ANSWER_MS;
    this.typingUntil = isRepeated && !isBegun ? 0 : performance.now() + this.pause;
    this.node.textContent = this.typingUntil ? DROPPED : '';
    this.take();
  }

  /** A box is about to be added, and would take the focus. */
  beforeBox(): void {
    const focused = document.activeElement;
    if (!this.panel.node.contains(focused) || performance.now() >= this.typingUntil) {
      return;
    }
    if (this.hasClicked && focused instanceof HTMLElement && focused !== this.node) {
      // They are at work in a cell of their choice.
      this.panel.node.addEventListener('focusin', () => queueMicrotask(() => focused.focus()), { once: true });
    } else {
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
    const isForNotebook = event.key.startsWith('Arrow') || (event.key === 'Enter' && event.shiftKey);
    const isChord = (event.ctrlKey && event.key !== 'd') || event.metaKey || /^F\d/.test(event.key);
    if (event.key === 'Escape' || (isForNotebook && performance.now() >= this.typingUntil)) {
      this.giveBack();
    } else if (!isChord) {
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
      const isOver = () => performance.now() >= this.typingUntil + (this.pause > PAUSE_MS ? NOTEBOOK_MS : 0);
      const isBusy = () => this.panel.sessionContext.session?.kernel?.status === 'busy';
      const decide = () => (this.nextBox() || (isOver() && !isBusy()) ? this.giveBack() : this.review());
      // A kernel is idle for an instant between two cells.
      this.timer = window.setTimeout(decide, Math.max(this.typingUntil - performance.now(), 100));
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
    this.pause = PAUSE_MS;
    this.node.textContent = '';
    this.panel.removeClass(HOLDING_CLASS);
  }
}
