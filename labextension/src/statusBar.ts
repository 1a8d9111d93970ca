/** The status bar's item: the current notebook's link, and a menu of what can be done with it. */

import { Menu, Widget } from '@lumino/widgets';

import { element } from './dom';
import { INotebookView, StateLabel } from './link';

export class StatusItem extends Widget {
  private readonly state = new StateLabel('AgentCore: ');

  constructor(menu: Menu) {
    super({ node: element('button', { className: 'agentcore-statusbar', ariaHasPopup: 'menu' }) });
    this.node.append(this.state.node);
    this.node.onclick = () => {
      const { left, top } = this.node.getBoundingClientRect();
      menu.open(left, top);
    };
  }

  display(view: INotebookView): void {
    this.state.show(view);
    this.node.title = [view.target, view.session, view.detail, view.lost].filter(Boolean).join('\n');
  }
}
