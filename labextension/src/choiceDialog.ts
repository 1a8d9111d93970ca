/** The dialog that picks a target, a profile and a session. */

import { Dialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { IChoice, ISession, ITargets } from './api';
import { element, typedIn } from './dom';
import { isCalled } from './link';
import { Sessions } from './sessions/sessions';

export const LOCAL_LABEL = 'this machine, with no sandbox';

/** What a notebook has now. `target` is as it was typed, and `arn` what that led to. */
export interface IInForce extends Partial<IChoice> {
  arn?: string;
  otherFlags?: string;
}

/** `seen` is the chosen session as it was listed. */
export interface IChosen extends IChoice {
  seen?: ISession;
}

class ChoiceForm extends Widget implements Dialog.IBodyWidget<IChosen> {
  private readonly profile = element('select');
  private readonly target = element('input', { placeholder: 'A name, an ARN, or local' });
  private readonly targets = element('datalist', { id: 'agentcore-targets' });
  private readonly session = element('select');
  private readonly warning = element('p', { className: 'agentcore-warning', role: 'alert' });
  private readonly note = element('p', { role: 'status' });
  private found: ITargets['targets'] = [];
  private listed: ISession[] = [];
  /** The session that the user has picked, or that is in force. */
  private picked: string;

  constructor(
    private readonly sessions: Sessions,
    private readonly inForce: IInForce
  ) {
    super();
    this.addClass('agentcore-form');
    this.picked = inForce.session_id ?? '';
    this.target.value = inForce.target ?? '';
    this.target.setAttribute('list', this.targets.id);
    this.profile.append(new Option(inForce.profile || 'Default credentials', inForce.profile ?? ''));
    this.node.append(
      element('label', {}, 'Target', this.target, this.targets),
      element('label', {}, 'AWS profile', this.profile),
      element('label', {}, 'Session', this.session),
      element('p', { hidden: !inForce.otherFlags }, `These stay in force: ${inForce.otherFlags}`),
      this.warning,
      this.note
    );
    this.profile.onchange = () => void this.loadTargets();
    this.target.oninput = () => this.listSessions();
    this.session.onchange = () => {
      this.picked = this.session.value;
      this.warn();
    };
    void this.loadTargets();
  }

  getValue(): IChosen {
    const seen = this.listed.find(each => each.session_id === this.session.value);
    return { target: this.typedTarget, profile: this.profile.value, session_id: this.session.value, seen };
  }

  /** Says so if the form is not complete. */
  check(): boolean {
    if (!this.typedTarget) {
      this.warning.textContent = 'Type a target: a name, an ARN, or local.';
      this.target.focus();
    }
    return this.typedTarget !== '';
  }

  private get typedTarget(): string {
    return typedIn(this.target);
  }

  private isTyped(arn: string): boolean {
    const names = this.found.filter(target => target.arn === arn).map(target => target.name);
    const inForce = arn === this.inForce.arn ? [this.inForce.target] : [];
    return isCalled(arn, this.typedTarget) || [...names, ...inForce].includes(this.typedTarget);
  }

  private listSessions(): void {
    const { arn = '', session_id: own } = this.inForce;
    const option = (id: string, remark: string) => new Option(`${id} (${remark})`, id, false, id === this.picked);
    const about = ({ name, state, age }: ISession) => `${name ? `${name}, ` : ''}${state}, ${age} old`;
    this.listed = this.sessions.listing.sessions.filter(each => this.isTyped(each.target));
    const others = this.listed.filter(each => each.session_id !== own);
    this.session.replaceChildren(
      new Option('A new session', ''),
      ...(own && this.isTyped(arn) ? [option(own, "this notebook's")] : []),
      ...others.map(session => option(session.session_id, about(session)))
    );
    this.warn();
  }

  private warn(): void {
    const { session_id: own, profile } = this.inForce;
    if (own && this.session.value !== own) {
      this.warning.textContent = `This leaves session ${own.slice(0, 8)} behind. Its VM is billed until it stops or expires.`;
    } else {
      const isReplaced = own && this.profile.value !== (profile ?? '');
      this.warning.textContent = isReplaced ? 'With another profile, an unnamed shell is replaced by a new one.' : '';
    }
  }

  private async loadTargets(): Promise<void> {
    const profile = this.profile.value;
    this.note.textContent = 'Looking for targets…';
    this.targets.replaceChildren(new Option(LOCAL_LABEL, 'local'));
    this.listSessions();
    try {
      const { targets, profiles, problems } = await this.sessions.api.targets(profile);
      if (profile === this.profile.value) {
        this.found = targets;
        this.targets.prepend(...targets.map(({ name, arn }) => new Option(name, arn)));
        const names = new Set(['', profile, ...profiles]);
        this.profile.replaceChildren(
          ...Array.from(names, name => new Option(name || 'Default credentials', name, false, name === profile))
        );
        const listed = targets.map(({ name }) => name).join(', ') || 'none';
        this.note.textContent = [`Targets found: ${listed}.`, ...problems].join('\n');
        this.listSessions();
      }
    } catch (error) {
      this.note.textContent = (error as Error).message;
    }
  }
}

class ChoiceDialog extends Dialog<IChosen> {
  constructor(
    title: string,
    private readonly form: ChoiceForm
  ) {
    const buttons = [Dialog.cancelButton(), Dialog.okButton({ label: 'Connect' })];
    super({ title, body: form, focusNodeSelector: 'input', buttons });
  }

  resolve(button?: number): void {
    if (button === 0 || this.form.check()) {
      super.resolve(button);
    }
  }
}

export async function choose(sessions: Sessions, title: string, inForce: IInForce = {}): Promise<IChosen | null> {
  return (await new ChoiceDialog(title, new ChoiceForm(sessions, inForce)).launch()).value;
}
