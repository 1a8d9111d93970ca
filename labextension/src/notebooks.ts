/** The plugin that follows each notebook's link: its commands, and the status bar. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { Clipboard, ICommandPalette } from '@jupyterlab/apputils';
import { INotebookTracker, NotebookActions } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';
import { IStatusBar } from '@jupyterlab/statusbar';
import { JSONObject } from '@lumino/coreutils';
import { Signal } from '@lumino/signaling';
import { Menu } from '@lumino/widgets';

import { keepBackgroundCellsLive } from './backgroundCells';
import { attach, connect, connectByDialog } from './connecting';
import { askForLine, InputBoxes } from './inputBoxes';
import { canDetach, canReconnect, INotebookView } from './link';
import { showWidgetsWhileLive } from './liveWidgets';
import { ATTACH, OPEN_TERMINAL, SHOW_FILES, SHOW_SESSIONS } from './names';
import { NotebookLink } from './notebookLink';
import { offerSavedChoice, saveEachConnection } from './savedChoice';
import { ISessions, Sessions } from './sessions/sessions';
import { StatusItem } from './statusBar';

const EDIT_MESSAGE: string = 'agentcore_edit';

/** Returns those that a person can pick. */
function addCommands(app: JupyterFrontEnd, sessions: Sessions): string[] {
  const current = () => sessions.currentLink;
  const when = (test: (view: INotebookView) => unknown) => () => {
    const view = current()?.view;
    return Boolean(view && test(view));
  };
  const commands = {
    'agentcore:connect': {
      label: 'Connect to AgentCore…',
      isEnabled: () => Boolean(current()?.kernel),
      execute: () => {
        const link = current();
        return link && connectByDialog(sessions, link);
      }
    },
    'agentcore:reconnect': {
      label: 'Reconnect to AgentCore',
      isEnabled: when(view => view.target && canReconnect(view)),
      execute: () => {
        const link = current();
        // A cell may be waiting for the link, and a request would wait for that cell.
        return link?.view?.phase === 'reconnecting' ? link.act('reconnect') : link && connect(sessions, link, {}, { seen: sessions.at(link.view) });
      }
    },
    'agentcore:detach': {
      label: 'Detach from AgentCore',
      isEnabled: when(canDetach),
      execute: () => current()?.act('detach')
    },
    'agentcore:send-input': {
      label: 'Send Input to AgentCore…',
      isEnabled: when(view => view.session),
      execute: async () => {
        const link = current();
        const text = await askForLine('What you type stays hidden.', true);
        if (text !== null) {
          link?.act('send', { text });
        }
      }
    },
    'agentcore:copy-reattach-line': {
      label: 'Copy AgentCore Reattach Line',
      isEnabled: when(view => view.reattach),
      execute: () => Clipboard.copyToSystem(current()?.view?.reattach ?? '')
    }
  };
  Object.entries(commands).forEach(([id, options]) => app.commands.addCommand(id, options));
  app.commands.addCommand(ATTACH, {
    execute: ({ vm }) => {
      const [link, session] = [current(), sessions.withVm(vm as string)];
      return link && session && attach(sessions, link, session);
    }
  });
  return Object.keys(commands);
}

function activate(
  app: JupyterFrontEnd,
  sessions: Sessions,
  notebooks: INotebookTracker,
  statusBar: IStatusBar | null,
  palette: ICommandPalette | null
): void {
  const current = () => sessions.currentLink;
  const menu = new Menu({ commands: app.commands });
  for (const command of addCommands(app, sessions)) {
    palette?.addItem({ command, category: 'AgentCore' });
    menu.addItem({ command });
  }
  [OPEN_TERMINAL, SHOW_FILES, SHOW_SESSIONS].forEach(command => menu.addItem({ command }));

  const item = new StatusItem(menu);
  const activeStateChanged = new Signal<object, void>(item);
  const isActive = () => Boolean(current()?.view) && app.shell.currentWidget === notebooks.currentWidget;
  const refresh = () => {
    const view = current()?.view;
    if (view) {
      item.display(view, sessions.at(view));
    }
    activeStateChanged.emit();
  };
  statusBar?.registerStatusItem('agentcore-kernel:status', { item, align: 'left', rank: 2, isActive, activeStateChanged });
  app.shell.currentChanged?.connect(refresh);
  sessions.changed.connect(refresh);

  notebooks.widgetAdded.connect((_, panel) => {
    const link = new NotebookLink(sessions.api, panel);
    sessions.add(link);
    new InputBoxes(link);
    showWidgetsWhileLive(panel);
    keepBackgroundCellsLive(link);
    saveEachConnection(link);
    offerSavedChoice(sessions, link, (flags, wish) => connect(sessions, link, flags, wish));
    link.heard.connect((_, { header, parent_header, content }) => {
      // Other pages of the same notebook hear it too.
      if (header.msg_type === EDIT_MESSAGE && (parent_header as KernelMessage.IHeader).session === link.kernel?.clientId) {
        void app.commands.execute(SHOW_FILES, content as JSONObject);
      }
    });
  });
  NotebookActions.executed.connect((_, { notebook }) => void sessions.linkOf(notebook.parent)?.watch());
}

export const notebooksPlugin: JupyterFrontEndPlugin<void> = {
  id: 'agentcore-kernel:notebooks',
  description: "The state of a notebook's link to AgentCore, and its actions.",
  autoStart: true,
  requires: [ISessions, INotebookTracker],
  optional: [IStatusBar, ICommandPalette],
  activate
};
