/** The questions that come with saving a VM's file. */

import { Dialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { Conflict } from '../api';
import { Question } from '../confirmation';
import { button, element, typedIn } from '../dom';

export const DOWNLOAD = Dialog.okButton({ label: 'Download' });
export const SAVE_AS = Dialog.okButton({ label: 'Save As…' });
export const REVERT = Dialog.warnButton({ label: 'Revert' });
const OVERWRITE = Dialog.warnButton({ label: 'Overwrite' });
const CREATE = Dialog.warnButton({ label: 'Create It Again' });

const LINE_CLASSES: Record<string, string> = { '-': 'agentcore-removed', '+': 'agentcore-added' };

export interface IPlace {
  isLocal: boolean;
  path: string;
}

function withDifference(text: string, difference: string): Widget {
  const lines = difference.split('\n').map(line => element('div', { className: LINE_CLASSES[line.charAt(0)] ?? '' }, line));
  const legend = element('p', {}, 'Overwriting removes the lines that are marked −, and adds those marked +.');
  const view = element('div', { hidden: true }, legend, element('pre', { className: 'agentcore-difference' }, ...lines));
  const show = button('Show the Difference', () => {
    view.hidden = false;
    show.hidden = true;
  });
  show.hidden = !difference;
  return new Widget({ node: element('div', { className: 'agentcore-conflict' }, element('p', {}, text), show, view) });
}

export function askAboutConflict(path: string, { hash, difference }: Conflict): Promise<Dialog.IButton | null> {
  if (!hash) {
    const text = `${path} was moved or deleted on the VM since you opened it, so it was not saved.`;
    return new Question('File Is Gone', text, [SAVE_AS, CREATE]).answer();
  }
  const text = `${path} has changed on the VM since you opened it, so it was not saved. Revert drops your changes, and Overwrite drops the VM's.`;
  return new Question('File Changed', withDifference(text, difference), [SAVE_AS, REVERT, OVERWRITE]).answer();
}

export function askToOverwrite(path: string, difference = ''): Promise<Dialog.IButton | null> {
  return new Question('File Exists', withDifference(`${path} exists already.`, difference), [OVERWRITE]).answer();
}

export function offerRescue(path: string, { message }: Error): Promise<Dialog.IButton | null> {
  const text = `${path} was not saved. ${message} Your text is still here, and you can keep it on this machine.`;
  return new Question('File Not Saved', text, [DOWNLOAD, SAVE_AS], 'Close').answer();
}

/** `onVm` is null if the VM has gone. */
export async function askForPlace(onVm: string | null, here: string, isLocal: boolean): Promise<IPlace | null> {
  const vm = Object.assign(new Option(onVm ? 'The VM' : 'The VM, which has ended'), { disabled: !onVm });
  const local = new Option('This machine');
  const where = element('select', {}, vm, local);
  const path = element('input');
  const suggest = () => (path.value = local.selected ? here : (onVm ?? ''));
  local.selected = isLocal || !onVm;
  where.onchange = suggest;
  suggest();
  const labels = [element('label', {}, 'Save on', where), element('label', {}, 'Name or path', path)];
  const body = new Widget({ node: element('div', { className: 'agentcore-form' }, ...labels) });
  const buttons = [Dialog.cancelButton(), Dialog.okButton({ label: 'Save' })];
  const { button } = await new Dialog({ title: 'Save File As…', body, buttons, focusNodeSelector: 'input' }).launch();
  return button.accept ? { isLocal: local.selected, path: typedIn(path) } : null;
}
