/** Makes the file browser's own commands fit a VM's files. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { Clipboard, Notification } from '@jupyterlab/apputils';
import { FileBrowser, IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { Contents, ServerConnection } from '@jupyterlab/services';

import { VmBrowser } from './browser';
import { mustBeShown } from './messages';
import { withRealPaths } from './paths';

type Method = (...args: unknown[]) => unknown;
type Command = Record<'execute' | 'label' | 'isVisible', Method>;

interface ICopied {
  from: FileBrowser;
  items: Contents.IModel[];
  isCut: boolean;
}

/** Through the page, since JupyterLab copies only within one drive. */
async function copyAcross({ items, isCut }: ICopied, to: FileBrowser): Promise<void> {
  const { services } = to.model.manager;
  const folder = to.model.path;
  const files = items.filter(item => item.type !== 'directory');
  if (files.length < items.length) {
    throw new Error("A folder can't be pasted between machines. Use `%agentcore get` or `%agentcore put`.");
  }
  for (const { name, path } of files) {
    const progress = Notification.emit(`Copying ${name}…`, 'in-progress', { autoClose: false });
    try {
      const response = await ServerConnection.makeRequest(await services.contents.getDownloadUrl(path), {}, services.serverSettings);
      if (!response.ok) {
        throw await ServerConnection.ResponseError.create(response);
      }
      await to.model.upload(new File([await response.blob()], name), folder);
    } finally {
      Notification.dismiss(progress);
    }
  }
  if (isCut) {
    Notification.info('Between machines, Cut only copies. The originals are still there.', { autoClose: 10_000 });
  }
}

export function adaptCommands({ commands }: JupyterFrontEnd, { tracker }: IFileBrowserFactory): void {
  /** Lumino has no public way to change a command, and a second one would show beside the first in every menu. */
  const adapt = (id: string, name: keyof Command, change: (browser: FileBrowser, usual: () => unknown) => unknown) => {
    const command = (commands as unknown as { _commands: Map<string, Command> })._commands.get(`filebrowser:${id}`);
    const usual = command?.[name];
    if (command && usual) {
      command[name] = (...args) => (tracker.currentWidget ? change(tracker.currentWidget, () => usual(...args)) : usual(...args));
    }
  };
  const onVm = (id: string, name: keyof Command, instead: (browser: VmBrowser) => unknown) =>
    adapt(id, name, (browser, usual) => (browser instanceof VmBrowser ? instead(browser) : usual()));

  onVm('delete', 'label', () => 'Delete');
  onVm('share-main', 'isVisible', () => false);
  onVm('copy-path', 'execute', browser => Clipboard.copyToSystem(withRealPaths([...browser.selectedItems()][0]?.path ?? '')));

  // Each browser has a clipboard of its own.
  let copied: ICopied | null = null;
  for (const id of ['copy', 'cut']) {
    adapt(id, 'execute', (from, usual) => {
      copied = { from, items: [...from.selectedItems()], isCut: id === 'cut' };
      return usual();
    });
  }
  adapt('paste', 'execute', (to, usual) => {
    if (!copied || copied.from === to || ![copied.from, to].some(each => each instanceof VmBrowser)) {
      return usual();
    }
    return mustBeShown(copyAcross(copied, to));
  });
}
