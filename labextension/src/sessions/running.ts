/** The sessions and their terminals, in JupyterLab's panel of what is running. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, showErrorMessage } from '@jupyterlab/apputils';
import { IRunningSessionManagers, IRunningSessions, IRunningSessionSidebar } from '@jupyterlab/running';
import { errorIcon, SidePanel, terminalIcon } from '@jupyterlab/ui-components';
import { AccordionPanel } from '@lumino/widgets';
import { createElement, MouseEvent, ReactElement, ReactNode } from 'react';

import { ISession, ITerminalInfo } from '../api';
import { ATTACH, OPEN_TERMINAL, SHOW_FILES, SHOW_SESSIONS, vmIcon } from '../names';
import { ISessions, nameOf, Sessions, usersOf } from './sessions';

const NAME = 'AgentCore';

/** The panel's search needs each element's children as a list. */
function node(tag: string, properties: object, ...children: ReactNode[]): ReactElement {
  return createElement(tag, properties, ...children, '', '');
}

function action(label: string, title: string, act: () => unknown, disabled = false): ReactElement {
  const onClick = (event: MouseEvent) => {
    // It would fold the row.
    event.stopPropagation();
    void act();
  };
  return node('button', { className: 'agentcore-button', title, disabled, onClick }, label);
}

function createManager(app: JupyterFrontEnd, sessions: Sessions): IRunningSessions.IManager {
  const terminalItem = ({ name, label }: ITerminalInfo): IRunningSessions.IRunningItem => ({
    icon: () => terminalIcon,
    label: () => (label === 'Connected' ? 'Terminal' : `Terminal: ${label}`),
    open: () => void app.commands.execute(OPEN_TERMINAL, { name, reveal: true }),
    shutdown: () =>
      void sessions.api
        .closeTerminal(name ?? '')
        .then(() => sessions.refresh())
        .catch((error: Error) => showErrorMessage('The terminal was not closed', error))
  });
  const terminalsOn = ({ target, session_id }: ISession) =>
    sessions.listing.terminals.filter(each => each.target === target && each.session_id === session_id && each.label !== 'Ended');

  const sessionItem = (session: ISession): IRunningSessions.IRunningItem => {
    const run = (command: string) => () => app.commands.execute(command, { vm: session.vm });
    const actions = [
      action('Attach', 'Run the current notebook here', run(ATTACH), !sessions.currentLink?.kernel),
      action('Terminal', 'Open a terminal here', run(OPEN_TERMINAL)),
      action('Files', 'Show its files', run(SHOW_FILES)),
      action('Stop', 'End its VM', () => sessions.askToStop(session))
    ];
    const remark = [(session.users.length || !session.outlook) && usersOf(session), session.outlook].filter(Boolean).join(' ');
    return {
      className: 'agentcore-session',
      icon: () => vmIcon,
      labelTitle: () => `${session.target}\n${session.session_id}\n${remark}`,
      label: () =>
        node(
          'span',
          {},
          node('div', {}, nameOf(session)),
          node('div', { className: 'agentcore-state', 'data-phase': session.state }, `VM ${session.state}, ${session.age} old`),
          node('div', { className: 'agentcore-quiet' }, remark),
          node('div', { className: 'agentcore-buttons' }, ...actions)
        ),
      children: terminalsOn(session).map(terminalItem)
    };
  };

  const problemItem = { icon: () => errorIcon, label: () => sessions.problem, labelTitle: () => sessions.problem };
  return {
    name: NAME,
    running: () => (sessions.problem ? [problemItem] : sessions.listing.sessions.map(sessionItem)),
    runningChanged: sessions.changed,
    refreshRunning: () => void sessions.refresh(),
    shutdownAll: () => sessions.listing.sessions.forEach(session => void sessions.stop(session)),
    shutdownAllLabel: 'Stop All',
    get shutdownAllConfirmationText() {
      const users = [...new Set(sessions.listing.sessions.flatMap(session => session.users))];
      const use = users.length ? ` They are used by ${users.join(', ')}.` : '';
      return `Every VM in this list will end, with its files and all that runs in it.${use}`;
    }
  };
}

function activate(
  app: JupyterFrontEnd,
  sessions: Sessions,
  managers: IRunningSessionManagers,
  sidebar: IRunningSessionSidebar | null,
  palette: ICommandPalette | null
): void {
  managers.add(createManager(app, sessions));
  app.commands.addCommand(SHOW_SESSIONS, {
    label: 'AgentCore Sessions',
    execute: async () => {
      await sessions.refresh();
      await app.commands.execute('running:show-panel');
      const sections = sidebar instanceof SidePanel ? (sidebar.content as AccordionPanel) : null;
      sections?.widgets.forEach(({ title }, at) => (title.label === NAME ? sections.expand(at) : sections.collapse(at)));
    }
  });
  palette?.addItem({ command: SHOW_SESSIONS, category: 'AgentCore' });
}

export const runningPlugin: JupyterFrontEndPlugin<void> = {
  id: 'agentcore-kernel:running',
  description: 'AgentCore sessions in the panel of what is running.',
  autoStart: true,
  requires: [ISessions, IRunningSessionManagers],
  optional: [IRunningSessionSidebar, ICommandPalette],
  activate
};
