/** JupyterLab knows a VM's file by its drive, as in `agentcore-0123456789:app/x`. People know it as `/app/x`. */

export const DRIVE_PREFIX = 'agentcore-';

const DRIVE = `${DRIVE_PREFIX}([0-9a-f]{10}):/?`;

/** The name of the VM that a path is on, if any. */
export function vmOf(path: string): string {
  return new RegExp(`^${DRIVE}`).exec(path)?.[1] ?? '';
}

/** Of a path, or of any text that has some. */
export function withRealPaths(text: string): string {
  return text.replace(new RegExp(DRIVE, 'g'), '/');
}
