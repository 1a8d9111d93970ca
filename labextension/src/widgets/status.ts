/** The view of `%agentcore status`. */

import css from '../../style/link.css';
import { button, element } from '../dom';
import { besideVm, canDetach, canReconnect, INotebookView, span, StateLabel } from '../link';
import { IContext, listen, mount } from './model';

function inputRow(send: (text: string | null) => void): HTMLFormElement {
  const line = element('input', { type: 'password', ariaLabel: 'Line for the running command', autocomplete: 'off' });
  const masked = element('input', { type: 'checkbox', checked: true });
  masked.onchange = () => (line.type = masked.checked ? 'password' : 'text');
  const submit = (): false => {
    send(line.value);
    line.value = '';
    return false;
  };
  // The notebook keeps Enter from submitting a form.
  line.onkeydown = event => event.key !== 'Enter' || event.isComposing || submit();
  return element(
    'form',
    { className: 'agentcore-row', hidden: true, onsubmit: submit },
    line,
    element('label', {}, masked, ' Masked'),
    button('Send', submit),
    button('End of file', () => send(null))
  );
}

function render({ model, el }: IContext<{ status: INotebookView }>): () => void {
  const removal = new AbortController();
  // The kernel may get to a click much later, and must know what the user saw.
  const act = (action: string, details = {}) => model.send({ action, vm: model.get('status').vm, ...details });
  const state = new StateLabel();
  const facts = element('span', { className: 'agentcore-quiet' });
  const detail = element('div', { className: 'agentcore-row' });
  const background = element('div');
  const input = inputRow(text => model.send({ action: 'send', text }));
  const reconnect = button('Reconnect', () => act('reconnect'));
  const detach = button('Detach', () => act('detach'));
  const terminal = button('Terminal', () => {
    // Every status line shares one model, so the kernel is told which one's box the terminal goes in.
    const box = el.closest('[class*="agentcore-box-"]')?.className.match(/agentcore-box-\d+/)?.[0];
    act('terminal', { box });
  });
  const copy = button('Copy reattach line', async () => {
    const line = model.get('status').reattach ?? '';
    try {
      await navigator.clipboard.writeText(line);
      copy.textContent = 'Copied';
      setTimeout(() => (copy.textContent = 'Copy reattach line'), 1500);
    } catch {
      // Pages served over plain HTTP have no clipboard.
      Object.assign(detail, { textContent: line, hidden: false });
    }
  });
  const showInput = button('Input', () => {
    input.hidden = !input.hidden;
    input.querySelector('input')?.focus();
  });
  showInput.title = 'Send a line to the running command';
  state.node.role = 'status';

  const drawFacts = () => {
    const view = model.get('status');
    const age = view.started ? `, ${span(state.now - view.started)} old` : '';
    facts.title = `${view.target} ${view.session}`;
    facts.textContent = [
      view.name ?? view.target,
      view.session && `session ${view.sessionName ?? view.session.slice(0, 8)}`,
      view.vm && `VM ${view.vm}${age}`,
      view.roundTrip !== null && `${Math.ceil(view.roundTrip * 1000)} ms`
    ]
      .filter(Boolean)
      .join(' · ');
  };
  const draw = () => {
    const view = model.get('status');
    state.show(besideVm(view, Boolean(view.vm) && view.vm !== 'stopped'));
    drawFacts();
    detail.textContent = `${view.detail} ${view.lost}`.trim();
    detail.hidden = !detail.textContent;
    const rows = (view.background ?? []).map(({ id, title }) => {
      const name = element('code', { className: 'agentcore-one-line', title }, title);
      return element('div', { className: 'agentcore-row' }, 'In the background:', name, button('Stop', () => act('stop', { id })));
    });
    const forwards = (view.forwards ?? []).map(({ port, url, localPort }) => {
      const link = element('a', { className: 'agentcore-link', href: url, target: '_blank', rel: 'noopener noreferrer' }, url);
      const close = button('Close', () => act('close forward', { localPort }));
      return element('div', { className: 'agentcore-row' }, `Port ${port} of the VM is at`, link, close);
    });
    background.replaceChildren(...rows, ...forwards);
    const cost = view.vm === 'stopped' ? ' on a new VM' : view.vm === 'probably expired' ? ', perhaps on a new VM' : '';
    reconnect.textContent = `Reconnect${cost}`;
    terminal.textContent = `Terminal${cost}`;
    reconnect.disabled = !view.target || !canReconnect(view);
    detach.disabled = !canDetach(view);
    terminal.disabled = copy.disabled = showInput.disabled = !view.session;
  };

  const buttons = element('span', { className: 'agentcore-buttons' }, reconnect, detach, terminal, showInput, copy);
  mount(el, css, element('div', { className: 'agentcore-row' }, state.node, facts, buttons), detail, input, background);
  listen(model, 'change:status', draw, removal.signal);
  draw();
  // The stored state has the time at which it was sent, which may be long ago.
  model.send({ action: 'refresh' });
  const clock = setInterval(drawFacts, 1000);
  return () => {
    removal.abort();
    clearInterval(clock);
  };
}

export default { render };
