/** The list of recorded sessions, to attach to one or stop it. */

import { Dialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { Api, ISession } from './api';
import { button, element } from './dom';
import { span } from './link';

/** Each way to attach: its button's label, and what it does. */
export type Attachments = Record<string, (session: ISession) => void>;

export async function showSessions(api: Api, attachments: Attachments): Promise<void> {
  const sessions = await api.sessions();
  const table = element('table', { className: 'agentcore-sessions' });
  const body = new Widget({ node: element('div', {}, sessions.length ? table : 'No sessions are recorded.') });
  const dialog = new Dialog({ title: 'AgentCore Sessions', body, buttons: [Dialog.okButton({ label: 'Close' })] });
  const ago = (time: number) => span(Date.now() / 1000 - time);

  const row = (session: ISession) => {
    const actions = element('td');
    for (const [label, attach] of Object.entries(attachments)) {
      const attachAndClose = () => {
        dialog.reject();
        attach(session);
      };
      actions.append(button(label, attachAndClose), ' ');
    }
    const stop = button('Stop', async () => {
      // Stopping loses the VM's files, so it takes a second press.
      if (stop.textContent === 'Stop') {
        stop.textContent = 'Stop, and lose its files';
        return;
      }
      // The focus would otherwise leave the dialog with the button.
      dialog.node.querySelector<HTMLElement>('.jp-Dialog-button')?.focus();
      stop.disabled = true;
      actions.textContent = await api.stop(session.session_id).then(
        () => 'Stopped',
        (error: Error) => error.message
      );
    });
    actions.append(stop);
    return element(
      'tr',
      {},
      element('td', { title: session.target }, session.target.replace(/.*\//, '')),
      element('td', { title: session.session_id }, session.session_id.slice(0, 8)),
      element('td', {}, ago(session.started)),
      element('td', {}, `${ago(session.last_used)} ago`),
      actions
    );
  };

  const heads = ['Target', 'Session', 'Age', 'Last used'].map(head => element('th', {}, head));
  table.append(element('tr', {}, ...heads), ...sessions.map(row));
  await dialog.launch();
}
