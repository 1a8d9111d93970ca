/** Asking before something that costs money or files. Enter always picks the first answer, which does nothing. */

import { Dialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

export class Question extends Dialog<unknown> {
  constructor(title: string, body: string | Widget, buttons: Dialog.IButton[], no = 'Cancel') {
    super({ title, body, buttons: [Dialog.cancelButton({ label: no }), ...buttons], defaultButton: 0 });
  }

  /** Null is no. */
  async answer(): Promise<Dialog.IButton | null> {
    const { button } = await this.launch();
    return button.accept ? button : null;
  }

  handleEvent(event: Event): void {
    // The second half of the double click that opened it would answer it.
    if (event instanceof MouseEvent && event.detail > 1) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      super.handleEvent(event);
    }
  }
}

export async function confirm(title: string, body: string, yes: Dialog.IButton): Promise<boolean> {
  return (await new Question(title, body, [yes]).answer()) !== null;
}
