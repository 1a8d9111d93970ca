/** Input boxes: removing one whose question has ended, and standing in for one that a reload has lost. */

import { InputDialog, Notification } from '@jupyterlab/apputils';
import { CodeCell } from '@jupyterlab/cells';
import { KernelMessage } from '@jupyterlab/services';

import { NotebookLink } from './notebookLink';

const BOX_CLASS = 'jp-OutputArea-stdin-item';
const BOX_MESSAGE = 'agentcore_box';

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
  private offer: { box: string; notification: string } | null = null;

  constructor(private readonly link: NotebookLink) {
    const { sessionContext } = link.panel;
    link.heard.connect((_, message) => this.onMessage(message));
    sessionContext.statusChanged.connect((_, status) => /restarting|dead/.test(status) && this.update(null));
    link.panel.disposed.connect(() => this.update(null));
  }

  private onMessage(msg: KernelMessage.IMessage): void {
    const type: string = msg.header.msg_type;
    if (type === BOX_MESSAGE) {
      this.update(msg.content as unknown as IBox);
    } else if (type === 'input_request') {
      // Its own box is added later.
      this.removeBoxes();
      this.asked = msg.header.msg_id;
    } else if (type === 'input_reply') {
      this.asked = '';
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
    const notebook = this.link.panel.content;
    const outputs = this.asked ? notebook.widgets.flatMap(cell => (cell as CodeCell).outputArea?.widgets ?? []) : [];
    for (const box of outputs.filter(output => output.hasClass(BOX_CLASS))) {
      const hadFocus = box.node.contains(document.activeElement);
      box.dispose();
      if (hadFocus) {
        notebook.activate();
      }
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
