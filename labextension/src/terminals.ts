/** The plugin behind "AgentCore Terminal". */

import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, IThemeManager, showErrorMessage, WidgetTracker } from '@jupyterlab/apputils';
import { ILauncher } from '@jupyterlab/launcher';
import { terminalIcon } from '@jupyterlab/ui-components';

import { IChoice, ITerminalInfo } from './api';
import { choose } from './choiceDialog';
import { OPEN_TERMINAL } from './names';
import { ISessions, Sessions } from './sessions/sessions';
import { createTerminalPanel, TerminalPanel } from './terminalPanel';

type Place = Partial<IChoice> & { vm?: string; cwd?: string };

function activate(
  app: JupyterFrontEnd,
  sessions: Sessions,
  restorer: ILayoutRestorer | null,
  launcher: ILauncher | null,
  palette: ICommandPalette | null,
  themes: IThemeManager | null
): void {
  const { api } = sessions;
  const tracker = new WidgetTracker<TerminalPanel>({ namespace: 'agentcore-terminal' });

  const name = (panel: TerminalPanel) => panel.content.session.name;

  const start = async ({ target, profile, session_id, vm, cwd }: Place): Promise<ITerminalInfo | null> => {
    const listed = vm ? sessions.withVm(vm) : target ? undefined : sessions.at(sessions.currentLink?.view);
    if (listed && !(await sessions.mayJoin(listed))) {
      return null;
    }
    const kernel_id = sessions.currentLink?.kernel?.id;
    const info = await api.openTerminal(vm ? { vm, cwd } : target ? { target, profile, session_id } : { kernel_id });
    const choice = info.name ? null : await choose(sessions, 'AgentCore Terminal');
    if (!choice) {
      return info;
    }
    const { seen, ...where } = choice;
    return seen && !(await sessions.mayJoin(seen)) ? null : api.openTerminal(where);
  };

  app.commands.addCommand(OPEN_TERMINAL, {
    label: 'AgentCore Terminal',
    caption: 'Open a terminal in an AgentCore microVM',
    icon: args => (args.isPalette ? undefined : terminalIcon),
    execute: async args => {
      const existing = typeof args.name === 'string' ? args.name : null;
      const shown = tracker.find(panel => name(panel) === existing);
      if (shown) {
        app.shell.activateById(shown.id);
        return shown;
      }
      const info = await (existing ? api.terminal(existing) : start(args)).catch(
        (error: Error) => void showErrorMessage('AgentCore Terminal', error)
      );
      if (!info?.name) {
        return;
      }
      const panel = createTerminalPanel(api, info.name, info);
      app.shell.add(panel, 'main', { type: 'Terminal', activate: !existing || Boolean(args.reveal) });
      await tracker.add(panel);
      return panel;
    }
  });

  void restorer?.restore(tracker, { command: OPEN_TERMINAL, args: panel => ({ name: name(panel) }), name });
  themes?.themeChanged.connect(() => tracker.forEach(panel => panel.content.setOption('theme', 'inherit')));
  launcher?.add({ command: OPEN_TERMINAL, category: 'Other', rank: 0.5 });
  palette?.addItem({ command: OPEN_TERMINAL, category: 'AgentCore', args: { isPalette: true } });
}

export const terminalsPlugin: JupyterFrontEndPlugin<void> = {
  id: 'agentcore-kernel:terminals',
  description: 'Terminals in AgentCore microVMs.',
  autoStart: true,
  requires: [ISessions],
  optional: [ILayoutRestorer, ILauncher, ICommandPalette, IThemeManager],
  activate
};
