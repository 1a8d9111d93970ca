/** The plugin that follows each notebook's link: its commands, and the status bar. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { Clipboard, ICommandPalette, showErrorMessage } from '@jupyterlab/apputils';
import { INotebookTracker, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { IStatusBar } from '@jupyterlab/statusbar';
import { Signal } from '@lumino/signaling';
import { Menu } from '@lumino/widgets';

import { Api, IChoice } from './api';
import { choose, confirm } from './choiceDialog';
import { askForLine, InputBoxes } from './inputBoxes';
import { canReconnect, INotebookView } from './link';
import { showWidgetsWhileLive } from './liveWidgets';
import { NotebookLink } from './notebookLink';
import { Attachments, showSessions } from './sessionsDialog';
import { StatusItem } from './statusBar';
import { OPEN_TERMINAL } from './terminals';

const METADATA_KEY = 'agentcore';

const report = (error: Error) => showErrorMessage('AgentCore', error);

/** Anyone may have written the metadata, so only these two strings are read from it. */
function storedChoice(panel: NotebookPanel): IChoice | undefined {
  const { target, profile } = (panel.model?.getMetadata(METADATA_KEY) ?? {}) as Record<string, unknown>;
  return typeof target === 'string' ? { target, profile: typeof profile === 'string' ? profile : null } : undefined;
}

async function offerStoredChoice(api: Api, link: NotebookLink): Promise<void> {
  await link.panel.context.ready;
  await link.panel.sessionContext.ready;
  const choice = storedChoice(link.panel);
  if (choice && link.kernel && !(await api.usesAgentCore(link.kernel.id))) {
    if (await confirm(link.panel.title.label, choice)) {
      await link.connect(choice);
    }
  }
}

function addCommands(app: JupyterFrontEnd, api: Api, current: () => NotebookLink | undefined): string[] {
  const when = (test: (view: INotebookView) => unknown) => () => {
    const view = current()?.view;
    return Boolean(view && test(view));
  };
  const connect = async (link: NotebookLink, choice: IChoice) => {
    await link.connect(choice, true);
    link.panel.model?.setMetadata(METADATA_KEY, { target: choice.target, profile: choice.profile || undefined });
  };
  const commands = {
    'agentcore:connect': {
      label: 'Connect to AgentCore…',
      isEnabled: () => Boolean(current()?.kernel),
      execute: async () => {
        const link = current();
        const view = link?.view;
        const now = view?.session ? { target: view.target, session_id: view.session } : {};
        const choice = link && (await choose(api, 'Connect to AgentCore', { ...storedChoice(link.panel), ...now }));
        if (choice) {
          await connect(link, choice).catch(report);
        }
      }
    },
    'agentcore:reconnect': {
      label: 'Reconnect to AgentCore',
      isEnabled: when(view => view.target && canReconnect(view)),
      execute: () => current()?.act('reconnect')
    },
    'agentcore:detach': {
      label: 'Detach from AgentCore',
      isEnabled: when(view => view.phase.includes('connect')),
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
    },
    'agentcore:sessions': {
      label: 'AgentCore Sessions…',
      execute: () => {
        const link = current();
        const attachments: Attachments = {};
        if (link?.kernel) {
          attachments['Attach notebook'] = session => void connect(link, session).catch(report);
        }
        attachments['Terminal'] = session => void app.commands.execute(OPEN_TERMINAL, { ...session });
        return showSessions(api, attachments).catch(report);
      }
    }
  };
  Object.entries(commands).forEach(([id, options]) => app.commands.addCommand(id, options));
  return Object.keys(commands);
}

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  statusBar: IStatusBar | null,
  palette: ICommandPalette | null
): void {
  const api = new Api(app.serviceManager.serverSettings);
  const links = new WeakMap<object, NotebookLink>();
  const current = () => links.get(notebooks.currentWidget ?? {});

  const menu = new Menu({ commands: app.commands });
  for (const command of addCommands(app, api, current)) {
    palette?.addItem({ command, category: 'AgentCore' });
    menu.addItem({ command });
  }
  menu.addItem({ command: OPEN_TERMINAL });

  const item = new StatusItem(menu);
  const activeStateChanged = new Signal<object, void>(item);
  const isActive = () => Boolean(current()?.view) && app.shell.currentWidget === notebooks.currentWidget;
  const refresh = () => {
    const view = current()?.view;
    if (view) {
      item.display(view);
    }
    activeStateChanged.emit();
  };
  statusBar?.registerStatusItem('agentcore-kernel:status', { item, align: 'left', rank: 2, isActive, activeStateChanged });
  app.shell.currentChanged?.connect(refresh);
  notebooks.currentChanged.connect(refresh);

  notebooks.widgetAdded.connect((_, panel) => {
    const link = new NotebookLink(api, panel);
    links.set(panel, link);
    link.changed.connect(refresh);
    new InputBoxes(link);
    showWidgetsWhileLive(panel);
    offerStoredChoice(api, link).catch(report);
  });
  NotebookActions.executed.connect((_, { notebook }) => void links.get(notebook.parent ?? {})?.watch());
}

export const notebooksPlugin: JupyterFrontEndPlugin<void> = {
  id: 'agentcore-kernel:notebooks',
  description: "The state of a notebook's link to AgentCore, and its actions.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [IStatusBar, ICommandPalette],
  activate
};
