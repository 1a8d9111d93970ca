/** Input boxes: their special keys, removing one whose question has ended, and standing in for a lost one. */

import { InputDialog, Notification } from '@jupyterlab/apputils';
import { CodeCell } from '@jupyterlab/cells';
import { KernelMessage } from '@jupyterlab/services';
import { Widget } from '@lumino/widgets';

import { BOX_CLASS, KeyCatcher } from './keyCatcher';
import { NotebookLink } from './notebookLink';

const BOX_MESSAGE = 'agentcore_box';
const END_OF_FILE = '\x04';
const ERASE_LINE = '\x15';

/** The kernel's newest box. `id` is that of its request, and `page` that of the client which has it. */
interface IBox {
  id: string;
  page: string;
  text: string;
  masked: boolean;
  open: boolean;
}

export async function askForLine(label: string, masked: boolean): Promise<string | null> {
  const options = { title: 'Send a line to the running command', label, okLabel: 'Send' };
  const { button, value } = await (masked ? InputDialog.getPassword(options) : InputDialog.getText(options));
  return button.accept ? value : null;
}

export class InputBoxes {
  /** The request of the unanswered box on this page. */
  private asked = '';
  /** Whether we asked, and not Python's `input`. */
  private isOurs = false;
  /** What the newest box asks, and what the last that timed out in this cell asked. */
  private question = '';
  private unanswered = '';
  /** What `read -e -i` offers as the answer, and whether the box has been given that. */
  private preset = { text: '', isFilledIn: false };
  /** What a box is to show of an answer that has a control character. */
  private restore = (): void => undefined;
  private readonly catcher: KeyCatcher;
  private offer: { box: string; notification: string } | null = null;

  constructor(private readonly link: NotebookLink) {
    const { sessionContext } = link.panel;
    this.catcher = new KeyCatcher(link.panel, () => this.field);
    link.panel.node.addEventListener('focusin', event => this.fillIn(event));
    link.panel.node.addEventListener('keydown', event => this.onKey(event), true);
    link.heard.connect((_, message) => this.onMessage(message));
    sessionContext.statusChanged.connect((_, status) => /restarting|dead/.test(status) && this.update(null));
    link.panel.disposed.connect(() => this.update(null));
  }

  private get boxes(): Widget[] {
    const cells = this.asked ? this.link.panel.content.widgets : [];
    return cells.flatMap(cell => (cell as CodeCell).outputArea?.widgets ?? []).filter(each => each.hasClass(BOX_CLASS));
  }

  private get field(): HTMLInputElement | null {
    const open = this.boxes.find(box => !box.hasClass('jp-OutputArea-stdin-hiding'));
    return open?.node.querySelector('input') ?? null;
  }

  private fillIn({ target }: FocusEvent): void {
    const { field, preset } = this;
    if (field && target === field && !preset.isFilledIn) {
      preset.isFilledIn = true;
      field.value = preset.text;
    }
  }

  private onKey(event: KeyboardEvent): void {
    const field = this.isOurs ? this.field : null;
    if (!field || event.target !== field) {
      return;
    }
    const text = field.value;
    if (event.ctrlKey && event.key.toLowerCase() === 'd') {
      event.preventDefault();
      event.stopPropagation();
      this.restore = () => (field.value = `${text}^D`);
      field.value = text + END_OF_FILE;
      field.dispatchEvent(new KeyboardEvent('keydown', { key: 'Enter' }));
    } else if (event.key === 'Enter' && !text && this.preset.text) {
      // An empty answer would keep the preset.
      this.restore = () => (field.value = '');
      field.value = ERASE_LINE;
    }
  }

  private onMessage(msg: KernelMessage.IMessage): void {
    const type: string = msg.header.msg_type;
    if (type === BOX_MESSAGE) {
      this.update(msg.content as unknown as IBox);
    } else if (type === 'execute_input') {
      this.unanswered = '';
    } else if (type === 'input_request') {
      // Its own box is added later.
      this.removeBoxes();
      this.asked = msg.header.msg_id;
      const preset = msg.metadata.agentcore_default;
      this.isOurs = typeof preset === 'string';
      this.preset = { text: typeof preset === 'string' ? preset : '', isFilledIn: false };
      this.question = JSON.stringify(msg.content);
      this.catcher.beforeBox();
    } else if (type === 'input_reply') {
      this.restore();
      this.restore = () => undefined;
      this.asked = this.unanswered = '';
      if (this.isOurs) {
        this.catcher.afterAnswer();
      }
    }
  }

  private update(box: IBox | null): void {
    if (box && !box.open && box.id === this.asked) {
      this.removeBoxes();
      // JupyterLab runs no cell while it believes that a box is open.
      this.link.kernel?.removeInputGuard();
    }
    const isLost = box?.open && box.page !== this.link.kernel?.clientId;
    if (this.offer && !(isLost && this.offer.box === box.id)) {
      Notification.dismiss(this.offer.notification);
      this.offer = null;
    }
    if (isLost && !this.offer) {
      this.offerToAnswer(box);
    }
  }

  private removeBoxes(): void {
    const { field, preset } = this;
    const focused = document.activeElement;
    // One that has had its answer goes by itself. JupyterLab gives the focus to its cell.
    this.boxes.filter(box => box.node.contains(field)).forEach(box => box.dispose());
    if (field && field === focused) {
      this.catcher.afterTimeout(field.value !== preset.text, this.question === this.unanswered);
      this.unanswered = this.question;
    } else if (field && focused instanceof HTMLElement) {
      focused.focus({ preventScroll: true });
    }
    this.asked = '';
  }

  private offerToAnswer(box: IBox): void {
    const answer = async (event: MouseEvent) => {
      // The offer stays until the question has ended, in case the dialog is cancelled.
      event.preventDefault();
      const text = await askForLine(box.text, box.masked);
      if (text !== null) {
        this.link.act('answer', { box: box.id, text });
      }
    };
    const notification = Notification.info(`A command in ${this.link.panel.title.label} waits for an answer.`, {
      autoClose: false,
      actions: [{ label: 'Answer', callback: event => void answer(event) }]
    });
    this.offer = { box: box.id, notification };
  }
}
