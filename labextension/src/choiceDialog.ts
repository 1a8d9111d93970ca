/** The dialogs that pick a target, or confirm one that a notebook asks for. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { Api, IChoice, ISession } from './api';
import { element } from './dom';
import { span } from './link';

const LOCAL_LABEL = 'this machine, with no sandbox';

class ChoiceForm extends Widget implements Dialog.IBodyWidget<IChoice> {
  private readonly profile = element('select');
  private readonly target = element('input', { required: true, placeholder: 'A name, an ARN, or local' });
  private readonly targets = element('datalist', { id: 'agentcore-targets' });
  private readonly session = element('select');
  private readonly note = element('p', { role: 'status' });
  private sessions: ISession[] = [];

  constructor(
    private readonly api: Api,
    current: Partial<IChoice>
  ) {
    super();
    this.addClass('agentcore-form');
    this.target.value = current.target ?? '';
    this.target.setAttribute('list', this.targets.id);
    this.profile.append(new Option(current.profile || 'Default credentials', current.profile ?? ''));
    this.node.append(
      element('label', {}, 'Target', this.target, this.targets),
      element('label', {}, 'AWS profile', this.profile),
      element('label', {}, 'Session', this.session),
      this.note
    );
    this.profile.onchange = () => void this.loadTargets();
    this.target.oninput = () => this.listSessions();
    this.listSessions();
    void this.loadTargets();
    void api.sessions().then(sessions => {
      this.sessions = sessions;
      this.listSessions(current.session_id);
    });
  }

  getValue(): IChoice {
    return { target: this.typedTarget, profile: this.profile.value, session_id: this.session.value };
  }

  private get typedTarget(): string {
    return this.target.value.replace(/^[\s"']+|[\s"']+$/g, '');
  }

  private listSessions(selected?: string): void {
    const options = this.sessions
      .filter(session => session.target === this.typedTarget)
      .map(({ session_id, last_used }) => {
        const label = `${session_id} (used ${span(Date.now() / 1000 - last_used)} ago)`;
        return new Option(label, session_id, false, session_id === selected);
      });
    this.session.replaceChildren(new Option('A new session', ''), ...options);
  }

  private async loadTargets(): Promise<void> {
    const profile = this.profile.value;
    this.note.textContent = 'Looking for targets…';
    this.targets.replaceChildren(new Option(LOCAL_LABEL, 'local'));
    try {
      const { targets, profiles, problems } = await this.api.targets(profile);
      if (profile === this.profile.value) {
        this.targets.prepend(...targets.map(({ name, arn }) => new Option(name, arn)));
        const names = new Set(['', profile, ...profiles]);
        this.profile.replaceChildren(
          ...Array.from(names, name => new Option(name || 'Default credentials', name, false, name === profile))
        );
        this.note.textContent = [`Targets found: ${targets.map(({ name }) => name).join(', ') || 'none'}.`, ...problems].join('\n');
      }
    } catch (error) {
      this.note.textContent = (error as Error).message;
    }
  }
}

export async function choose(api: Api, title: string, current: Partial<IChoice> = {}): Promise<IChoice | null> {
  const { value } = await showDialog({
    title,
    body: new ChoiceForm(api, current),
    focusNodeSelector: 'input',
    buttons: [Dialog.cancelButton(), Dialog.okButton({ label: 'Connect' })]
  });
  return value?.target ? value : null;
}

export async function confirm(notebook: string, { target, profile }: IChoice): Promise<boolean> {
  const where = target === 'local' ? LOCAL_LABEL : target;
  const credentials = profile ? `your AWS profile "${profile}"` : 'your default credentials';
  const { button } = await showDialog({
    title: 'Connect to AgentCore?',
    body: `${notebook} asks to run its cells on ${where}${target === 'local' ? '' : `, with ${credentials}`}.`,
    buttons: [Dialog.cancelButton({ label: 'Not now' }), Dialog.okButton({ label: 'Connect' })],
    defaultButton: 0
  });
  return button.accept;
}
