/** The tabs in which a VM's files are open. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { IDocumentManager, IDocumentWidgetOpener } from '@jupyterlab/docmanager';
import { DocumentRegistry } from '@jupyterlab/docregistry';

import { Sessions } from '../sessions/sessions';
import { VmDocument } from './document';
import { VmFiles } from './vmFiles';

/** An SVG that is opened in a tab from its blob's URL runs as Jupyter. Older JupyterLabs leave that URL working. */
function revokeShownImage({ target }: Event): void {
  if (target instanceof HTMLImageElement && target.src.startsWith('blob:')) {
    URL.revokeObjectURL(target.src);
  }
}

export function adoptDocuments(
  { commands, shell }: JupyterFrontEnd,
  sessions: Sessions,
  documents: IDocumentManager,
  opener: IDocumentWidgetOpener,
  filesWith: (path: string) => VmFiles | undefined,
  localFolder: () => string
): void {
  const adopted = new Map<DocumentRegistry.Context | undefined, VmDocument>();

  opener.opened.connect((_, widget) => {
    const { context, title, node } = widget;
    const files = filesWith(context.path);
    if (files && !adopted.has(context)) {
      adopted.set(context, new VmDocument(context, files, documents, localFolder));
      context.disposed.connect(() => adopted.delete(context));
    }
    if (files && !title.dataset.agentcore) {
      const mark = () => {
        const agentcore = files.session ? 'file' : 'ended';
        title.dataset = title.dataset.agentcore === agentcore ? title.dataset : { ...title.dataset, agentcore };
      };
      sessions.changed.connect(mark, widget);
      mark();
      node.addEventListener('load', revokeShownImage, true);
    }
  });

  // JupyterLab ignores a Ctrl+S while a save is under way.
  commands.commandExecuted.connect((_, { id }) => {
    if (id === 'docmanager:save' && shell.currentWidget) {
      adopted.get(documents.contextForWidget(shell.currentWidget))?.saveAfterThis();
    }
  });

  // It also closes the tab of a file that is deleted or replaced, saved or not.
  const deleteFile = documents.deleteFile.bind(documents);
  const isUnsaved = (path: string) => [...adopted.keys()].some(context => context?.path === path && context.model.dirty);
  documents.deleteFile = path => (isUnsaved(path) ? documents.services.contents.delete(path) : deleteFile(path));
}
