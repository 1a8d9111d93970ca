/** The ways in which the page connects a notebook: by the dialog, to a listed session, or as its metadata asks. */

import { Dialog, Notification, showErrorMessage } from '@jupyterlab/apputils';

import { IChoice, ISession } from './api';
import { choose, IInForce, LOCAL_LABEL } from './choiceDialog';
import { confirm } from './confirmation';
import { Flags, NotebookLink, spellFlags } from './notebookLink';
import { nameOf, Sessions } from './sessions/sessions';

const METADATA_KEY = 'agentcore';

/** The session contexts whose present kernel has been asked about. Two views of a notebook share one. */
const asked = new WeakSet<object>();

/** Anyone may have written the metadata, so only these two strings are read from it. */
function storedChoice(link: NotebookLink): IChoice | undefined {
  const { target, profile } = (link.panel.model?.getMetadata(METADATA_KEY) ?? {}) as Record<string, unknown>;
  return typeof target === 'string' ? { target, profile: typeof profile === 'string' ? profile : null } : undefined;
}

function store(link: NotebookLink, { target, profile }: IChoice): void {
  link.panel.model?.setMetadata(METADATA_KEY, { target, profile: profile || undefined });
}

/** Shows its progress and any failure, and returns whether it worked. */
async function connect(sessions: Sessions, link: NotebookLink, flags: Flags, isNew = false): Promise<boolean> {
  const before = sessions.at(link.view);
  const progress = Notification.emit(`Connecting ${link.panel.title.label} to AgentCore…`, 'in-progress', { autoClose: false });
  const failure = await link.connect(flags, isNew).catch((error: Error) => error);
  Notification.dismiss(progress);
  await sessions.refresh();
  if (before && sessions.withVm(before.vm) && (await link.session()) !== before.session_id) {
    Notification.warning(`The VM of ${nameOf(before)} was left behind, and runs until it expires.`, {
      autoClose: false,
      actions: [{ label: 'Stop it', callback: () => void sessions.askToStop(before) }]
    });
  }
  if (failure) {
    await showErrorMessage('AgentCore', failure);
  }
  return !failure;
}

function inForce(sessions: Sessions, link: NotebookLink): IInForce {
  const { view } = link;
  if (!view?.session) {
    return storedChoice(link) ?? { target: view?.target };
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
  const { target, profile, session_id } = choice;
  const flags: Flags = { ...link.view?.flags, target, profile };
  if (!session_id || session_id !== shown.session_id) {
    flags.session_id = session_id;
    // An endpoint belongs to its target.
    flags.qualifier = target === shown.target ? flags.qualifier : null;
  }
  if (await connect(sessions, link, flags, !session_id)) {
    store(link, choice);
  }
}

export async function attach(sessions: Sessions, link: NotebookLink, session: ISession): Promise<void> {
  // For an id alone, the kernel takes the rest from the record. For none, it keeps the shell that it has.
  const isOwn = sessions.at(link.view)?.vm === session.vm;
  if (await connect(sessions, link, isOwn ? {} : { session_id: session.session_id })) {
    store(link, session);
  }
}

/** Asks once for each kernel, and again when a restart has made a Python kernel forget. */
export function offerStoredChoice(sessions: Sessions, link: NotebookLink): void {
  const { context, sessionContext, title } = link.panel;

  const offer = async ({ target, profile }: IChoice, flags: Flags) => {
    if (asked.has(sessionContext)) {
      return;
    }
    asked.add(sessionContext);
    const credentials = profile ? `your AWS profile "${profile}"` : 'your default credentials';
    const where = target === 'local' ? LOCAL_LABEL : `${target}, with ${credentials}`;
    const question = `${title.label} asks to run its cells on ${where}.`;
    if (await confirm('Connect to AgentCore?', question, Dialog.okButton({ label: 'Connect' }), 'Not now')) {
      await connect(sessions, link, flags);
    }
  };
  const offerIfUnbound = async (hasForgotten: boolean) => {
    await Promise.all([context.ready, sessionContext.ready]);
    const choice = storedChoice(link);
    const known = choice && link.kernel && (await sessions.api.kernel(link.kernel.id));
    if (known && known.session && hasForgotten) {
      // With no flags, the kernel goes back to the session that it had.
      await offer(known, {});
    } else if (known && (hasForgotten || !known.usesAgentCore)) {
      await offer(choice, { ...choice });
    }
  };
  const check = (hasForgotten: boolean) =>
    offerIfUnbound(hasForgotten).catch((error: Error) => showErrorMessage('AgentCore', error));
  const startOver = () => {
    asked.delete(sessionContext);
    void check(false);
  };

  link.refused.connect(() => void check(true));
  sessionContext.kernelChanged.connect((_, { oldValue }) => (oldValue ? startOver() : void check(false)));
  sessionContext.statusChanged.connect((_, status) => status.endsWith('restarting') && startOver());
  void check(false);
}
