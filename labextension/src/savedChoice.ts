/** The target and profile in a notebook's metadata: they follow its connection, and are offered when it opens. */

import { Dialog, showErrorMessage } from '@jupyterlab/apputils';

import { IChoice } from './api';
import { LOCAL_LABEL } from './choiceDialog';
import { Question } from './confirmation';
import { isCalled } from './link';
import { Flags, IWish, NotebookLink } from './notebookLink';
import { Sessions } from './sessions/sessions';

const METADATA_KEY = 'agentcore';

/** The session contexts whose present kernel has been asked about. Two views of a notebook share one. */
const asked = new WeakSet<object>();

/** Anyone may have written the metadata, so only these two strings are read from it. */
export function savedChoice(link: NotebookLink): IChoice | undefined {
  const { target, profile } = (link.panel.model?.getMetadata(METADATA_KEY) ?? {}) as Record<string, unknown>;
  return typeof target === 'string' ? { target, profile: typeof profile === 'string' ? profile : null } : undefined;
}

/** A notebook that has never named a target goes on taking it from the environment. */
export function saveEachConnection(link: NotebookLink): void {
  const save = () => {
    const [reached, saved] = [link.view?.reached, savedChoice(link)];
    if (!reached || !(saved || reached.isNamed)) {
      return;
    }
    const { target, word, profile } = reached;
    const names = word === null ? [] : [saved?.target, word];
    const choice = { target: names.find(name => name && isCalled(target, name)) ?? target, profile };
    if (choice.target !== saved?.target || choice.profile !== saved.profile) {
      link.panel.model?.setMetadata(METADATA_KEY, profile ? choice : { target: choice.target });
    }
  };
  void link.panel.context.ready.then(() => {
    link.changed.connect(save);
    save();
  });
}

/** Asks once for each kernel, and again when a restart has made a Python kernel forget. */
export function offerSavedChoice(sessions: Sessions, link: NotebookLink, connect: (flags: Flags, wish: IWish) => Promise<void>): void {
  const { context, sessionContext, title } = link.panel;

  const offer = async ({ target, profile }: IChoice, flags: Flags, wish: IWish = {}) => {
    if (asked.has(sessionContext)) {
      return;
    }
    asked.add(sessionContext);
    const credentials = profile ? `your AWS profile "${profile}"` : 'your default credentials';
    const where = target === 'local' ? LOCAL_LABEL : `${target}, with ${credentials}`;
    const yes = Dialog.okButton({ label: 'Connect' });
    const question = new Question('Connect to AgentCore?', `${title.label} asks to run its cells on ${where}.`, [yes], 'Not now');
    // As under Run All, a cell may connect meanwhile.
    const withdraw = () => link.view?.phase === 'connected' && question.reject();
    link.changed.connect(withdraw);
    const answer = await question.answer();
    link.changed.disconnect(withdraw);
    if (answer) {
      await connect(flags, wish);
    }
  };
  const offerIfUnbound = async (hasForgotten: boolean) => {
    await Promise.all([context.ready, sessionContext.ready]);
    const [choice, id] = [savedChoice(link), link.kernel?.id];
    if (!choice || !id) {
      return;
    }
    const known = await sessions.api.kernel(id);
    if (known.session && hasForgotten) {
      // With no flags, the kernel goes back to the session that it had.
      await sessions.refresh();
      await offer(known, {}, { seen: sessions.at({ ...known, session: known.session }) });
    } else if (hasForgotten || !known.usesAgentCore) {
      // Whatever the answer, no cell may run on another agent.
      await sessions.api.noteSavedChoice(id, choice);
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
