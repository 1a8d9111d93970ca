/** What the plugins call each other by, and their icon. */

import { LabIcon } from '@jupyterlab/ui-components';

export const ATTACH = 'agentcore:attach';
export const OPEN_TERMINAL = 'agentcore:open-terminal';
export const SHOW_FILES = 'agentcore:files';
export const SHOW_SESSIONS = 'agentcore:sessions';

export const vmIcon = new LabIcon({
  name: 'agentcore-kernel:vm',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd"
      d="M12 1l10 5.5v11L12 23 2 17.5v-11zM7.4 8L6 9.4 8.6 12 6 14.6 7.4 16l4-4zM12 14v2h6v-2z"/></svg>`
});
