import { notebooksPlugin } from './notebooks';
import { terminalsPlugin } from './terminals';

export default [notebooksPlugin, terminalsPlugin];
