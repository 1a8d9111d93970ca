/** The folder that a VM's browser shows. */

import { showErrorMessage } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { IDocumentManager } from '@jupyterlab/docmanager';
import { DirListing, FilterFileBrowserModel } from '@jupyterlab/filebrowser';
import { Contents } from '@jupyterlab/services';
import { Poll } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { VmDrive } from './drive';
import { withRealPaths } from './paths';

// The browser draws every row at once, so it gets this many at a time.
const ROWS = 500;

const names = new Intl.Collator(undefined, { numeric: true, sensitivity: 'base' });

/** As JupyterLab sorts, but many times as fast. */
function comparer({ key, direction }: DirListing.ISortState): (a: Contents.IModel, b: Contents.IModel) => number {
  const sign = direction === 'ascending' ? 1 : -1;
  const rank = ({ type }: Contents.IModel) => Number(type !== 'directory');
  const isNewer = (a: Contents.IModel, b: Contents.IModel) => Number(a.last_modified > b.last_modified);
  return (a, b) =>
    rank(a) - rank(b) || sign * (key === 'last_modified' ? isNewer(b, a) - isNewer(a, b) : names.compare(a.name, b.name));
}

export class VmModel extends FilterFileBrowserModel {
  /** Why the list may be out of date. */
  failure = '';
  private order: DirListing.ISortState = { key: 'name', direction: 'ascending' };
  private mostRows = ROWS;
  /** JupyterLab's own list, which is kept sorted. */
  private all: Contents.IModel[] = [];
  /** It is shown wherever it sorts, since JupyterLab goes on to select it. */
  private lastChanged = '';
  private listing = Promise.resolve();

  constructor(
    manager: IDocumentManager,
    private readonly drive: VmDrive
  ) {
    super({ manager, driveName: drive.name, auto: false, refreshInterval: Poll.NEVER });
    this.pathChanged.connect(() => (this.mostRows = ROWS));
    this.connectionFailure.connect((_, error) => this.fail(error));
  }

  /** How many there are, and how many of them are shown. */
  get counts(): [number, number] {
    const count = [...super.items()].length;
    return [count, Math.min(count, this.mostRows)];
  }

  items(): IterableIterator<Contents.IModel> {
    return [...super.items()].filter(({ path }, index) => index < this.mostRows || path === this.lastChanged).values();
  }

  sortBy(order: DirListing.ISortState): void {
    if (order.key !== this.order.key || order.direction !== this.order.direction) {
      this.all.sort(comparer((this.order = order)));
    }
  }

  /** JupyterLab's own lists the folder again at each key. */
  setFilter(filter: Parameters<FilterFileBrowserModel['setFilter']>[0]): void {
    Object.assign(this, { _filter: filter });
    this.redraw();
  }

  showMore(): void {
    this.mostRows += ROWS;
    this.redraw();
  }

  cd(path?: string): Promise<void> {
    return (this.listing = super.cd(path));
  }

  /** JupyterLab's own joins a listing that is under way, which may be from before the change that it should show. */
  async refresh(): Promise<void> {
    await this.listing;
    await this.cd();
  }

  /** A refresh that nobody has asked for, and so raises no dialog and leaves no folder. */
  async follow(): Promise<void> {
    const listing = this.listing;
    await listing;
    const found = await this.drive.peek(withRealPaths(this.path).slice(1)).catch((error: Error) => error);
    if (listing !== this.listing) {
      return;
    }
    if (found instanceof Error) {
      this.fail(found);
    } else {
      this.handleContents(found);
      this.redraw();
    }
  }

  /** JupyterLab only logs the failure of a file that was dropped. Its other errors are strings, for a cancel. */
  async upload(file: File, path = this.path): Promise<Contents.IModel> {
    const { contents } = this.manager.services;
    const target = PathExt.join(contents.localPath(path), file.name);
    try {
      // If the folder has gone, JupyterLab would upload to the root.
      await contents.get(path, { content: false });
      await contents.get(`${this.driveName}:${target}`, { content: false }).catch(() => this.drive.newPaths.add(target));
      return await super.upload(file, path);
    } catch (error) {
      if (error instanceof Error) {
        void showErrorMessage('Upload Error', error);
      }
      throw error;
    } finally {
      this.drive.newPaths.delete(target);
    }
  }

  download(path: string): Promise<void> {
    return this.drive.download(withRealPaths(path).slice(1));
  }

  protected handleContents(contents: Contents.IModel): void {
    this.all = (contents.content as Contents.IModel[]).sort(comparer(this.order));
    super.handleContents(contents);
    this.failure = '';
  }

  /** JupyterLab's own misses changes on a drive, and leaves them to the next poll. */
  protected onFileChanged(contents: Contents.IManager, { oldValue, newValue }: Contents.IChangedArgs): void {
    const isHere = (path = '') =>
      contents.driveName(path) === this.driveName && PathExt.dirname(contents.localPath(path)) === contents.localPath(this.path);
    if (isHere(oldValue?.path) || isHere(newValue?.path)) {
      this.lastChanged = newValue?.path ?? '';
      void this.refresh();
    }
  }

  private fail({ message }: Error): void {
    this.failure = `The list could not be read. ${withRealPaths(message)}`;
    this.redraw();
  }

  private redraw(): void {
    (this.refreshed as Signal<this, void>).emit();
  }
}
