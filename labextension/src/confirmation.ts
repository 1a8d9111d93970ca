/** Asking before something that costs money or files. */

import { Dialog } from '@jupyterlab/apputils';

class Confirmation extends Dialog<unknown> {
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

/** Enter declines. */
export async function confirm(title: string, body: string, yes: Dialog.IButton, no = 'Cancel'): Promise<boolean> {
  const buttons = [Dialog.cancelButton({ label: no }), yes];
  return (await new Confirmation({ title, body, buttons, defaultButton: 0 }).launch()).button.accept;
}
