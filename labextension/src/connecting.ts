/** The ways in which the page connects a notebook: by the dialog, or to a listed session. */

import { Notification, showErrorMessage } from '@jupyterlab/apputils';

import { ISession } from './api';
import { choose, IInForce } from './choiceDialog';
import { Flags, INews, IWish, NotebookLink, spellFlags } from './notebookLink';
import { savedChoice } from './savedChoice';
import { nameOf, Sessions } from './sessions/sessions';

const NEWS_MILLISECONDS = 10_000;

/** Shows its progress, its news and any failure. */
export async function connect(sessions: Sessions, link: NotebookLink, flags: Flags, wish: IWish = {}): Promise<void> {
  if (wish.seen && !(await sessions.mayJoin(wish.seen))) {
    return;
  }
  const before = sessions.at(link.view);
  const progress = Notification.emit(`Connecting ${link.panel.title.label} to AgentCore…`, 'in-progress', { autoClose: false });
  const news: INews[] = [];
  const failure = await link.connect(flags, wish, each => news.push(each)).catch((error: Error) => error);
  Notification.dismiss(progress);
  await sessions.refresh();
  const left = before && sessions.withVm(before.vm) && (await link.session()) !== before.session_id ? before : null;
  if (left) {
    Notification.warning(`The VM of ${nameOf(left)} was left behind, and runs until it expires.`, {
      autoClose: false,
      actions: [{ label: 'Stop it', callback: () => void sessions.askToStop(left) }]
    });
  }
  for (const { text, isUsual } of news.filter(each => !left || !each.text.includes(left.session_id))) {
    Notification.emit(text, isUsual ? 'info' : 'warning', { autoClose: isUsual && NEWS_MILLISECONDS });
  }
  if (failure) {
    await showErrorMessage('AgentCore', failure);
  }
}

function inForce(sessions: Sessions, link: NotebookLink): IInForce {
  const { view } = link;
  if (!view?.session) {
    return savedChoice(link) ?? { target: view?.target };
  }
  const { target = view.target, profile } = view.flags;
  const otherFlags = spellFlags({ ...view.flags, target: null, profile: null, session_id: null });
  const hasSession = sessions.at(view) || view.phase === 'connected';
  return { target: target ?? '', profile, arn: view.target, session_id: hasSession ? view.session : '', otherFlags };
}

export async function connectByDialog(sessions: Sessions, link: NotebookLink): Promise<void> {
  await sessions.refresh();
  const shown = inForce(sessions, link);
  const choice = await choose(sessions, 'Connect to AgentCore', shown);
  if (!choice) {
    return;
  }
  const { target, profile, session_id, seen } = choice;
  const flags: Flags = { ...link.view?.flags, target, profile };
  if (!session_id || session_id !== shown.session_id) {
    flags.session_id = session_id;
    // An endpoint belongs to its target.
    flags.qualifier = target === shown.target ? flags.qualifier : null;
  }
  await connect(sessions, link, flags, { isNew: !session_id, seen });
}

export function attach(sessions: Sessions, link: NotebookLink, session: ISession): Promise<void> {
  // The kernel takes the rest from the record, and keeps its shell if it is there already.
  const isOwn = sessions.at(link.view)?.vm === session.vm;
  const flags = { ...(isOwn ? link.view?.flags : {}), target: session.target, session_id: session.session_id };
  return connect(sessions, link, flags, { seen: session });
}
