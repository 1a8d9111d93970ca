/** Mends what JupyterLab itself says, or fails to say, about a VM's files. */

import { JupyterFrontEnd } from '@jupyterlab/application';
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
function showRealPaths(node: HTMLElement): boolean {
  const before = node.textContent;
  const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    texts.currentNode.textContent = withRealPaths(texts.currentNode.textContent ?? '');
  }
  node.ariaLabel &&= withRealPaths(node.ariaLabel);
  return node.textContent !== before;
}

/** Only under the pointer, since JupyterLab reads a tab's tooltip at a click, to find its document. */
function showRealTooltip({ target }: Event): void {
  const node = target instanceof Element ? target.closest<HTMLElement>('[title]') : null;
  const raw = node?.title ?? '';
  if (node && withRealPaths(raw) !== raw) {
    const real = (node.title = withRealPaths(raw));
    const over = new AbortController();
    const restore = () => {
      node.title = node.title === real ? raw : node.title;
      over.abort();
    };
    ['pointerdown', 'pointerout'].forEach(type => window.addEventListener(type, restore, { capture: true, signal: over.signal }));
  }
}

export function mendMessages({ commands }: JupyterFrontEnd, isVmInUse: () => boolean): void {
  window.addEventListener('unhandledrejection', showDroppedFailure);
  window.addEventListener('pointerover', showRealTooltip, true);
  const label = commands.label.bind(commands);
  commands.label = (id, args) => withRealPaths(label(id, args));
  Dialog.tracker.widgetAdded.connect((_, { node, ready }) => {
    // Its title is drawn later.
    new MutationObserver(() => showRealPaths(node)).observe(node, { childList: true, subtree: true });
    // Enter would overwrite or delete, and the VM has no trash.
    if ((showRealPaths(node) || isVmInUse()) && node.querySelector('.jp-Dialog-button.jp-mod-warn')) {
      void ready.then(() => node.querySelector<HTMLElement>('.jp-Dialog-button.jp-mod-reject')?.focus());
    }
  });
}
