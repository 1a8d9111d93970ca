/** The status bar's item: the current notebook's link, its VM, and a menu of what can be done with them. */

import { Menu, Widget } from '@lumino/widgets';

import { ISession } from './api';
import { element } from './dom';
import { besideVm, INotebookView, StateLabel } from './link';
import { nameOf, usersOf } from './sessions/sessions';

export class StatusItem extends Widget {
  private readonly state = new StateLabel('AgentCore: ');
  private readonly vm = element('span', { className: 'agentcore-vm' });

  constructor(menu: Menu) {
    super();
    this.addClass('agentcore-statusitem');
    this.node.append(element('button', { className: 'agentcore-statusbar', ariaHasPopup: 'menu' }, this.state.node), this.vm);
    this.node.onclick = () => {
      const { left, top } = this.node.getBoundingClientRect();
      menu.open(left, top);
    };
  }

  display(view: INotebookView, session?: ISession): void {
    this.state.show(besideVm(view, Boolean(session)));
    this.vm.textContent = session ? `· VM ${session.state}, ${session.age} old · ${nameOf(session)}` : '';
    const aboutVm = session ? [usersOf(session), session.outlook] : [];
    this.node.title = [view.target, view.session, ...aboutVm, view.detail, view.lost].filter(Boolean).join('\n');
  }
}
