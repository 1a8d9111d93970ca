/** JupyterLab's file browser, for one VM. Unlike the usual one, it never polls or restores itself. */

import { Dialog, showErrorMessage } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { IDocumentManager } from '@jupyterlab/docmanager';
import { FileBrowser, FilterFileBrowserModel, Uploader } from '@jupyterlab/filebrowser';
import { Contents, ServerConnection } from '@jupyterlab/services';
import {
  fileIcon,
  LabIcon,
  newFolderIcon,
  ReactWidget,
  refreshIcon,
  terminalIcon,
  ToolbarButton,
  ToolbarButtonComponent
} from '@jupyterlab/ui-components';
import { Poll } from '@lumino/polling';
import { Widget } from '@lumino/widgets';
import { createElement } from 'react';

import { confirm } from '../confirmation';
import { element } from '../dom';

// The browser draws every row at once.
const MOST_ROWS = 500;

const eyeIcon = new LabIcon({
  name: 'agentcore-kernel:eye',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd"
      d="M1 12Q12-3 23 12 12 27 1 12M7 12a5 5 0 1010 0 5 5 0 10-10 0M9.5 12a2.5 2.5 0 105 0 2.5 2.5 0 10-5 0"/></svg>`
});

class VmModel extends FilterFileBrowserModel {
  private listing = Promise.resolve();

  get count(): number {
    return [...super.items()].length;
  }

  items(): IterableIterator<Contents.IModel> {
    return [...super.items()].slice(0, MOST_ROWS).values();
  }

  cd(path?: string): Promise<void> {
    return (this.listing = super.cd(path));
  }

  /** JupyterLab's own joins a listing that is under way, which may be from before the change that it should show. */
  async refresh(): Promise<void> {
    await this.listing;
    await this.cd();
  }

  /** JupyterLab's own misses changes on a drive, and leaves them to the next poll. */
  protected onFileChanged(contents: Contents.IManager, { oldValue, newValue }: Contents.IChangedArgs): void {
    const isHere = (path = '') =>
      contents.driveName(path) === this.driveName && PathExt.dirname(contents.localPath(path)) === contents.localPath(this.path);
    if (isHere(oldValue?.path) || isHere(newValue?.path)) {
      void this.refresh();
    }
  }

  /** JupyterLab only logs the failure of a file that was dropped. */
  async upload(file: File, path?: string): Promise<Contents.IModel> {
    try {
      return await super.upload(file, path);
    } catch (error) {
      if (error instanceof ServerConnection.ResponseError || error instanceof ServerConnection.NetworkError) {
        void showErrorMessage('Upload Error', error);
      }
      throw error;
    }
  }
}

export class VmBrowser extends FileBrowser {
  constructor(manager: IDocumentManager, driveName: string, openTerminal: (folder: string) => void) {
    const model = new VmModel({ manager, driveName, auto: false, refreshInterval: Poll.NEVER });
    super({ id: driveName, model, restore: false });
    this.addClass('agentcore-browser');
    this.showFileFilter = true;

    // A ToolbarButton would stay pressed.
    const add = (tooltip: string, icon: LabIcon, onClick: () => unknown) =>
      this.toolbar.addItem(tooltip, ReactWidget.create(createElement(ToolbarButtonComponent, { tooltip, icon, onClick })));
    add('New File', fileIcon, () => this.createNewFile({ ext: 'txt' }));
    add('New Folder', newFolderIcon, () => this.createNewDirectory());
    this.toolbar.addItem('upload', new Uploader({ model }));
    add('Refresh', refreshIcon, () => model.refresh());
    add('Open a Terminal Here', terminalIcon, () => openTerminal(this.onVm(model.path)));
    const onClick = () => (hidden.pressed = this.showHiddenFiles = !this.showHiddenFiles);
    const hidden: ToolbarButton = new ToolbarButton({ tooltip: 'Show Hidden Files', icon: eyeIcon, onClick });
    this.toolbar.addItem('hidden', hidden);

    const note = new Widget({ node: element('div', { className: 'agentcore-note', role: 'status' }) });
    const say = (text: string) => (note.node.textContent = text);
    this.mainPanel.insertWidget(2, note);
    model.connectionFailure.connect((_, error) => say(error.message));
    model.refreshed.connect(() =>
      say(model.count > MOST_ROWS ? `Showing ${MOST_ROWS} of ${model.count.toLocaleString()}. Filter to find the rest.` : '')
    );
  }

  /** The folder that is selected, or else the one that is shown. */
  get chosenFolder(): string {
    const [item] = this.selectedItems();
    return this.onVm(item?.type === 'directory' ? item.path : this.model.path);
  }

  /** The usual dialog may promise a trash, which the VM doesn't have. */
  async delete(): Promise<void> {
    const items = [...this.selectedItems()];
    const what = items.length === 1 ? items[0].name : `${items.length} items`;
    const yes = Dialog.warnButton({ label: 'Delete' });
    if (items.length && (await confirm('Delete from the VM?', `${what} will be deleted for good.`, yes))) {
      await Promise.all(items.map(item => this.model.manager.deleteFile(item.path))).catch((error: Error) =>
        showErrorMessage('Delete Failed', error)
      );
    }
  }

  private onVm(path: string): string {
    return `/${this.model.manager.services.contents.localPath(path)}`;
  }
}
