/** The view of `%agentcore terminal`. */

import { FitAddon } from '@xterm/addon-fit';
import { Unicode11Addon } from '@xterm/addon-unicode11';
import { Terminal } from '@xterm/xterm';
import xtermCss from '@xterm/xterm/css/xterm.css';

import css from '../../style/link.css';
import { button, element } from '../dom';
import { canReconnect, ILinkView, StateLabel } from '../link';
import { IContext, listen, mount } from './model';

export interface ITerminalState {
  link: ILinkView;
}

function followTheme(terminal: Terminal, signal: AbortSignal): void {
  const apply = () => {
    const style = getComputedStyle(document.body);
    const value = (name: string, otherwise: string) => style.getPropertyValue(name).trim() || otherwise;
    const foreground = value('--jp-ui-font-color0', '#000');
    const background = value('--jp-layout-color0', '#fff');
    terminal.options.theme = { foreground, background, cursor: foreground, selectionBackground: '#80808060' };
    terminal.options.fontFamily = value('--jp-code-font-family', 'monospace');
  };
  const observer = new MutationObserver(apply);
  observer.observe(document.body, { attributeFilter: ['data-jp-theme-name'] });
  signal.addEventListener('abort', () => observer.disconnect());
  apply();
}

/** Leaves copy, paste and the way out to the browser. */
function isForTerminal(terminal: Terminal, event: KeyboardEvent, leave: () => void): boolean {
  if (event.shiftKey && event.key === 'Escape') {
    leave();
    return false;
  }
  const key = event.ctrlKey && !navigator.platform.startsWith('Mac') ? event.key.toLowerCase() : '';
  return !(key === 'v' || (key === 'c' && terminal.hasSelection()));
}

export function show({ model, el }: IContext<ITerminalState>, signal: AbortSignal): void {
  const terminal = new Terminal({ fontSize: 13, scrollback: 5000, allowProposedApi: true, minimumContrastRatio: 3 });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = '11';
  followTheme(terminal, signal);

  const state = new StateLabel();
  const detail = element('span', { className: 'agentcore-quiet agentcore-one-line' });
  const reconnect = button('Reconnect', () => model.send({ type: 'reconnect' }));
  const close = button('Close', () => model.send({ type: 'close' }));
  const host = element('div');
  const screen = element('div', { className: 'agentcore-screen' }, host);
  screen.dataset.jpSuppressContextMenu = 'true';
  state.node.role = 'status';
  mount(el, xtermCss + css, element('div', { className: 'agentcore-row' }, state.node, detail, reconnect, close), screen);

  const drawState = () => {
    const view = model.get('link');
    const ended = view.phase === 'ended';
    state.show(view);
    detail.textContent = detail.title = view.detail || 'Shift+Esc leaves the terminal';
    reconnect.hidden = ended || !canReconnect(view);
    close.disabled = terminal.options.disableStdin = ended;
  };
  listen(model, 'change:link', drawState, signal);
  drawState();

  const type = (bytes: Uint8Array<ArrayBuffer>) => model.send({ type: 'input' }, undefined, [bytes.buffer]);
  terminal.onData(text => type(new TextEncoder().encode(text)));
  terminal.onBinary(text => type(Uint8Array.from(text, character => character.charCodeAt(0))));
  terminal.attachCustomKeyEventHandler(event => isForTerminal(terminal, event, () => close.focus()));
  listen(
    model,
    'msg:custom',
    (message, [data]) => {
      if (message.type === 'reset') {
        terminal.write('\x1bc');
      } else if (message.type === 'roll call') {
        model.send({ type: 'attach' });
      } else if (message.type === 'output') {
        terminal.write(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
      }
    },
    signal
  );

  let size = '';
  const resizes = new ResizeObserver(() => {
    // xterm.js can measure its font only once it is on the page.
    if (host.clientWidth) {
      if (!terminal.element) {
        terminal.open(host);
      }
      fit.fit();
      if (size !== `${terminal.cols}x${terminal.rows}`) {
        size = `${terminal.cols}x${terminal.rows}`;
        model.send({ type: 'resize', columns: terminal.cols, rows: terminal.rows });
      }
    }
  });
  resizes.observe(host);
  model.send({ type: 'attach' });
  signal.addEventListener('abort', () => {
    resizes.disconnect();
    terminal.dispose();
    model.send({ type: 'leave' });
  });
}
