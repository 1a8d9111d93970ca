import { filesPlugin } from './files/plugin';
import { notebooksPlugin } from './notebooks';
import { runningPlugin } from './sessions/running';
import { sessionsPlugin } from './sessions/sessions';
import { terminalsPlugin } from './terminals';

export default [sessionsPlugin, notebooksPlugin, terminalsPlugin, filesPlugin, runningPlugin];
