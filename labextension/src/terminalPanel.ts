/** A full panel with JupyterLab's own terminal, under a line with its link's state. */

import { MainAreaWidget } from '@jupyterlab/apputils';
import { Terminal as Services } from '@jupyterlab/services';
import { Terminal } from '@jupyterlab/terminal';
import { terminalIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import { Api, ITerminalInfo } from './api';
import { button, element } from './dom';
import { canReconnect, StateLabel } from './link';
import { TerminalConnection } from './terminalConnection';

export type TerminalPanel = MainAreaWidget<Terminal>;

export function createTerminalPanel(api: Api, name: string, info: ITerminalInfo): TerminalPanel {
  const connection = new TerminalConnection(api, name);
  const content = new Terminal(connection as unknown as Services.ITerminalConnection, {
    theme: 'inherit',
    shutdownOnClose: true,
    closeOnExit: false
  });
  // Keys typed before it is ready would be lost, so it takes the focus only then.
  const panel = new MainAreaWidget({ content, reveal: content.ready });
  panel.id = `agentcore-terminal-${name}`;
  panel.addClass('agentcore-panel');
  content.title.icon = terminalIcon;
  // The VM can set the title, and must not pass for a terminal on this machine.
  const keepTitle = () => (content.title.label = `AgentCore: ${info.title}`);
  content.title.changed.connect(keepTitle);
  keepTitle();

  const state = new StateLabel();
  const detail = element('span', { className: 'agentcore-quiet' });
  const reconnect = button('Reconnect', () => connection.reconnect());
  reconnect.hidden = true;
  connection.linkChanged.connect((_, view) => {
    state.show(view);
    detail.textContent = detail.title = view.detail || `${info.title} · session ${info.session_id.slice(0, 8)}`;
    reconnect.hidden = view.phase === 'ended' || !canReconnect(view);
  });
  const node = element('div', { className: 'agentcore-panel-state', role: 'status' }, state.node, reconnect, detail);
  // Not in the toolbar, which would move a long line into its overflow menu.
  panel.contentHeader.addWidget(new Widget({ node }));
  panel.toolbar.hide();
  return panel;
}
