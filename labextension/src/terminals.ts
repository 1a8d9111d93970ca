/** The plugin behind "AgentCore Terminal". */

import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, IThemeManager, showErrorMessage, WidgetTracker } from '@jupyterlab/apputils';
import { ILauncher } from '@jupyterlab/launcher';
import { INotebookTracker } from '@jupyterlab/notebook';
import { terminalIcon } from '@jupyterlab/ui-components';

import { Api, IChoice, ITerminalInfo } from './api';
import { choose } from './choiceDialog';
import { createTerminalPanel, TerminalPanel } from './terminalPanel';

export const OPEN_TERMINAL = 'agentcore:open-terminal';

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  restorer: ILayoutRestorer | null,
  launcher: ILauncher | null,
  palette: ICommandPalette | null,
  themes: IThemeManager | null
): void {
  const api = new Api(app.serviceManager.serverSettings);
  const tracker = new WidgetTracker<TerminalPanel>({ namespace: 'agentcore-terminal' });

  const start = async ({ target, profile, session_id }: Partial<IChoice>): Promise<ITerminalInfo | null> => {
    const kernel_id = notebooks.currentWidget?.sessionContext.session?.kernel?.id;
    const info = await api.openTerminal(target ? { target, profile, session_id } : { kernel_id });
    const choice = info.name ? null : await choose(api, 'AgentCore Terminal');
    return choice ? api.openTerminal(choice) : info;
  };

  app.commands.addCommand(OPEN_TERMINAL, {
    label: 'AgentCore Terminal',
    caption: 'Open a terminal in an AgentCore microVM',
    icon: args => (args.isPalette ? undefined : terminalIcon),
    execute: async args => {
      const restored = typeof args.name === 'string' ? args.name : null;
      const info = await (restored ? api.terminal(restored) : start(args)).catch(
        (error: Error) => void showErrorMessage('AgentCore Terminal', error)
      );
      if (!info?.name) {
        return;
      }
      const panel = createTerminalPanel(api, info.name, info);
      app.shell.add(panel, 'main', { type: 'Terminal', activate: !restored });
      await tracker.add(panel);
      return panel;
    }
  });

  const name = (panel: TerminalPanel) => panel.content.session.name;
  void restorer?.restore(tracker, { command: OPEN_TERMINAL, args: panel => ({ name: name(panel) }), name });
  themes?.themeChanged.connect(() => tracker.forEach(panel => panel.content.setOption('theme', 'inherit')));
  launcher?.add({ command: OPEN_TERMINAL, category: 'Other', rank: 0.5 });
  palette?.addItem({ command: OPEN_TERMINAL, category: 'AgentCore', args: { isPalette: true } });
}

export const terminalsPlugin: JupyterFrontEndPlugin<void> = {
  id: 'agentcore-kernel:terminals',
  description: 'Terminals in AgentCore microVMs.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ILayoutRestorer, ILauncher, ICommandPalette, IThemeManager],
  activate
};
