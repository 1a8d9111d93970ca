/** JupyterLab's file browser, for one VM. Unlike the usual one, it never polls or restores itself. */

import { Dialog, showErrorMessage } from '@jupyterlab/apputils';
import { DirListing, FileBrowser, Uploader } from '@jupyterlab/filebrowser';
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
import { Widget } from '@lumino/widgets';
import { createElement } from 'react';

import { confirm } from '../confirmation';
import { button, element } from '../dom';
import { VmModel } from './model';
import { withRealPaths } from './paths';

const eyeIcon = new LabIcon({
  name: 'agentcore-kernel:eye',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd"
      d="M1 12Q12-3 23 12 12 27 1 12M7 12a5 5 0 1010 0 5 5 0 10-10 0M9.5 12a2.5 2.5 0 105 0 2.5 2.5 0 10-5 0"/></svg>`
});

class VmListing extends DirListing {
  /** The order decides which rows are shown. */
  sort(state: DirListing.ISortState): void {
    (this.model as VmModel).sortBy(state);
    super.sort(state);
  }
}

export class VmBrowser extends FileBrowser {
  declare readonly model: VmModel;

  constructor(model: VmModel, openTerminal: (folder: string) => void) {
    super({ id: model.driveName, model, restore: false });
    this.addClass('agentcore-browser');
    this.showFileFilter = true;

    // A ToolbarButton would stay pressed.
    const add = (tooltip: string, icon: LabIcon, onClick: () => unknown) =>
      this.toolbar.addItem(tooltip, ReactWidget.create(createElement(ToolbarButtonComponent, { tooltip, icon, onClick })));
    add('New File', fileIcon, () => this.createNewFile({ ext: 'txt' }));
    add('New Folder', newFolderIcon, () => this.createNewDirectory());
    this.toolbar.addItem('upload', new Uploader({ model }));
    add('Refresh', refreshIcon, () => model.refresh());
    add('Open a Terminal Here', terminalIcon, () => openTerminal(withRealPaths(model.path)));
    const onClick = () => (hidden.pressed = this.showHiddenFiles = !this.showHiddenFiles);
    const hidden: ToolbarButton = new ToolbarButton({ tooltip: 'Show Hidden Files', icon: eyeIcon, onClick });
    this.toolbar.addItem('hidden', hidden);
    this.addNotes();
  }

  /** The folder that is selected, or else the one that is shown. */
  get chosenFolder(): string {
    const [item] = this.selectedItems();
    return withRealPaths(item?.type === 'directory' ? item.path : this.model.path);
  }

  /** Whether rows that moved would upset what the user is doing. */
  get isInHand(): boolean {
    return this.node.querySelector('.jp-DirListing-editor') !== null;
  }

  /** The usual dialog may promise a trash, which the VM doesn't have. */
  async delete(): Promise<void> {
    const items = [...this.selectedItems()];
    const what = items.length === 1 ? withRealPaths(items[0].path) : `${items.length} items`;
    const yes = Dialog.warnButton({ label: 'Delete' });
    if (items.length && (await confirm('Delete from the VM?', `${what} will be deleted for good.`, yes))) {
      await Promise.all(items.map(item => this.model.manager.deleteFile(item.path))).catch((error: Error) =>
        showErrorMessage('Delete Failed', error)
      );
    }
  }

  protected createDirListing(options: DirListing.IOptions): DirListing {
    return new VmListing(options);
  }

  /** Below the list, so that they never move its rows. */
  private addNotes(): void {
    const { model } = this;
    const failure = element('div', { className: 'agentcore-note agentcore-failure', role: 'alert' });
    const count = element('span', { role: 'status' });
    const more = button('Show More', () => model.showMore());
    const rest = element('div', { className: 'agentcore-note agentcore-row', hidden: true }, count, more);
    this.mainPanel.addWidget(new Widget({ node: element('footer', {}, failure, rest) }));
    model.refreshed.connect(() => {
      const [all, shown] = model.counts;
      failure.textContent = model.failure;
      count.textContent = `Showing ${shown.toLocaleString()} of ${all.toLocaleString()}.`;
      rest.hidden = all === shown;
    });
  }
}
