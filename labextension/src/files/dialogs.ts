/** Mends what JupyterLab itself says, or fails to say, about a VM's files. */

import { Dialog, showErrorMessage } from '@jupyterlab/apputils';

import { withRealPaths } from './paths';

const failures = new WeakSet<Error>();

/** Many of JupyterLab's commands drop their errors. One from this work is then shown after all. */
export function mustBeShown<T>(work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    // A cancel comes as a string.
    if (error instanceof Error) {
      failures.add(error);
    }
    throw error;
  });
}

function showDroppedFailure(event: PromiseRejectionEvent): void {
  const error = event.reason as Error;
  if (failures.has(error)) {
    event.preventDefault();
    if (!Dialog.tracker.find(({ node }) => Boolean(node.textContent?.includes(error.message)))) {
      void showErrorMessage("The VM's Files", error);
    }
  }
}

/** Returns whether it named a VM's file. */
function showRealPaths({ node }: Dialog<unknown>): boolean {
  const before = node.textContent;
  const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    texts.currentNode.textContent = withRealPaths(texts.currentNode.textContent ?? '');
  }
  node.ariaLabel &&= withRealPaths(node.ariaLabel);
  return node.textContent !== before;
}

export function mendDialogs(isVmInUse: () => boolean): void {
  window.addEventListener('unhandledrejection', showDroppedFailure);
  Dialog.tracker.widgetAdded.connect((_, dialog) => {
    // Enter would overwrite or delete, and the VM has no trash.
    if ((showRealPaths(dialog) || isVmInUse()) && dialog.node.querySelector('.jp-Dialog-button.jp-mod-warn')) {
      void dialog.ready.then(() => dialog.node.querySelector<HTMLElement>('.jp-Dialog-button.jp-mod-reject')?.focus());
    }
  });
}
