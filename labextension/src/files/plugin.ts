/** The plugin behind the sidebar's AgentCore tab. */

import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, showErrorMessage } from '@jupyterlab/apputils';
import { PageConfig, PathExt } from '@jupyterlab/coreutils';
import { IDocumentManager, IDocumentWidgetOpener } from '@jupyterlab/docmanager';
import { IDefaultFileBrowser, IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { NotebookActions } from '@jupyterlab/notebook';
import { terminalIcon } from '@jupyterlab/ui-components';

import { OPEN_TERMINAL, SHOW_FILES } from '../names';
import { ISessions, Sessions } from '../sessions/sessions';
import { VmBrowser } from './browser';
import { adaptCommands } from './commands';
import { mendMessages, mustBeShown } from './messages';
import { adoptDocuments } from './editors';
import { FilesPanel } from './panel';
import { vmOf } from './paths';
import { VmFiles } from './vmFiles';

const TERMINAL_IN_FOLDER = 'agentcore:terminal-in-folder';
const NOT_RECORDED = "This session is not in the server's record, as one that a presigned URL opens is not.";

/** It names a VM, or a target and a session, or neither for the one that the tab shows. */
interface IRequest {
  vm?: string;
  target?: string;
  session?: string;
  path?: string;
  isFolder?: boolean;
}

async function show(app: JupyterFrontEnd, sessions: Sessions, panel: FilesPanel, request: IRequest): Promise<void> {
  const { vm, target = '', session, path, isFolder } = request;
  await sessions.refresh();
  const wanted = vm ? sessions.withVm(vm) : session ? sessions.at({ target, session }) : panel.session;
  if (wanted) {
    panel.choose(wanted);
  } else if (session) {
    return showErrorMessage('AgentCore', NOT_RECORDED);
  }
  const browsing = panel.browse(path && !isFolder ? `/${PathExt.dirname(path)}` : path);
  app.shell.activateById(panel.id);
  const files = await browsing;
  if (path && !isFolder) {
    files?.open(path);
  }
}

/**
 * JupyterLab makes new notebooks and files in the browser that last had the focus. That must be the VM's only while
 * it is in use, since what is saved there ends with the VM.
 */
function keepNewFilesLocal(panel: FilesPanel, browsers: IFileBrowserFactory, local: IDefaultFileBrowser): void {
  const follow = ({ target }: Event) => {
    const shown = panel.files?.browser;
    if (target instanceof Element && !target.closest('.lm-Menu, .jp-Dialog')) {
      const current = browsers.tracker.currentWidget;
      const next = shown?.node.contains(target) ? shown : current instanceof VmBrowser ? local : current;
      if (next !== current) {
        next?.node.dispatchEvent(new FocusEvent('focus'));
      }
    }
  };
  ['pointerdown', 'keydown'].forEach(type => window.addEventListener(type, follow, true));
}

/** The page's address names the file in front. After a reload, JupyterLab would look for a VM's on the server. */
function forgetFileInAddress(): void {
  if (vmOf(PageConfig.getOption('treePath'))) {
    PageConfig.setOption('treePath', '');
  }
}

function activate(
  app: JupyterFrontEnd,
  sessions: Sessions,
  documents: IDocumentManager,
  opener: IDocumentWidgetOpener,
  browsers: IFileBrowserFactory,
  local: IDefaultFileBrowser,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null
): void {
  const openTerminal = async (cwd?: string) => {
    const { session, files } = panel;
    if (files && (await mustBeShown(files.connect('needed')))) {
      await app.commands.execute(OPEN_TERMINAL, { vm: session?.vm, cwd });
    }
  };
  const panel = new FilesPanel(sessions, vm => {
    const files = new VmFiles(sessions, documents, vm, folder => void openTerminal(folder));
    // JupyterLab's commands and menus act on the browsers that it tracks.
    void browsers.tracker.add(files.browser);
    return files;
  });
  app.shell.add(panel, 'left', { rank: 110, type: 'AgentCore' });
  keepNewFilesLocal(panel, browsers, local);
  forgetFileInAddress();
  restorer?.add(panel, panel.id);
  mendMessages(app, () => browsers.tracker.currentWidget instanceof VmBrowser);
  // By then JupyterLab has added them all.
  void app.started.then(() => adaptCommands(app, browsers));
  NotebookActions.executed.connect(() => void sessions.refresh().then(() => panel.follow()));

  adoptDocuments(app, sessions, documents, opener, path => panel.filesWith(path), () => local.model.path);

  app.commands.addCommand(SHOW_FILES, { label: 'AgentCore Files', execute: args => show(app, sessions, panel, args) });
  app.commands.addCommand(TERMINAL_IN_FOLDER, {
    label: 'Open an AgentCore Terminal Here',
    icon: terminalIcon,
    execute: () => openTerminal(panel.files?.browser.chosenFolder)
  });
  app.contextMenu.addItem({ command: TERMINAL_IN_FOLDER, selector: '.agentcore-browser .jp-DirListing-content' });
  palette?.addItem({ command: SHOW_FILES, category: 'AgentCore' });
}

export const filesPlugin: JupyterFrontEndPlugin<void> = {
  id: 'agentcore-kernel:files',
  description: 'The files of AgentCore microVMs, in the sidebar.',
  autoStart: true,
  requires: [ISessions, IDocumentManager, IDocumentWidgetOpener, IFileBrowserFactory, IDefaultFileBrowser],
  optional: [ILayoutRestorer, ICommandPalette],
  activate
};
