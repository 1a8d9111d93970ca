/** Keeps background cells live. JupyterLab updates a display only in the page that ran its cell. */

import { ICodeCellModel, isCodeCellModel } from '@jupyterlab/cells';
import { KernelMessage } from '@jupyterlab/services';

import { NotebookLink } from './notebookLink';

const KEY = 'agentcore_display';
const BACKGROUND = /^\s*%%agentcore\s+background/m;

function displaysOf({ outputs }: ICodeCellModel): unknown[] {
  return Array.from({ length: outputs.length }, (_, index) => outputs.get(index).metadata[KEY]);
}

function update(link: NotebookLink, { data, metadata, transient }: KernelMessage.IDisplayDataMsg['content']): void {
  const cells = [...(link.panel.model?.cells ?? [])].filter(isCodeCellModel);
  const id = metadata[KEY] as string;
  // The kernel names the cell when a page opens, since the notebook may have been saved before the cell ran.
  const { agentcore_cell: home } = transient as Record<string, unknown>;
  const cell =
    cells.find(each => displaysOf(each).includes(id)) ??
    cells.find(each => each.id === home && BACKGROUND.test(each.sharedModel.getSource()));
  if (!cell) {
    return;
  }
  if (home && home !== cell.id) {
    link.act('rekey', { id: id.split('-')[0], key: cell.id });
  }
  const output = { output_type: 'display_data' as const, data, metadata };
  const index = displaysOf(cell).indexOf(id);
  if (index >= 0) {
    cell.outputs.set(index, output);
    return;
  }
  // The button comes first. Whatever is there is from an earlier run.
  if (id.endsWith('-button')) {
    cell.outputs.clear();
    cell.trusted = true;
  }
  cell.outputs.add(output);
}

export function keepBackgroundCellsLive(link: NotebookLink): void {
  link.heard.connect((_, message) => {
    if (KernelMessage.isUpdateDisplayDataMsg(message) && typeof message.content.metadata?.[KEY] === 'string') {
      update(link, message.content);
    }
  });
}
