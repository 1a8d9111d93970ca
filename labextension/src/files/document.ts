/**
 * An open file of a VM. JupyterLab's ways of saving were made for a file with one author, on a disk that stays.
 * They are replaced here: no autosave, no save over a version that the user hasn't seen, and always a way to keep the text.
 */

import { showErrorMessage } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { IDocumentManager } from '@jupyterlab/docmanager';
import { DocumentRegistry } from '@jupyterlab/docregistry';
import { Contents, Drive } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

import { Conflict, Status, statusOf } from '../api';
import { download } from '../dom';
import { withRealPaths } from './paths';
import { askAboutConflict, askForPlace, askToOverwrite, DOWNLOAD, offerRescue, REVERT, SAVE_AS } from './saveDialogs';
import { VmFiles } from './vmFiles';

type Draft = Partial<Contents.IModel>;

/** JupyterLab has no public way to change how one document is saved. */
interface IContext extends DocumentRegistry.Context {
  _createSaveOptions(): Draft;
  _updateContentsModel(model: Contents.IModel): void;
}

const BLOB_MILLISECONDS = 60_000;
const HASH_OF_NOTHING = 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855';

/** JupyterLab shows no message of its own for an error of this name. */
function notSaved(): Error {
  return Object.assign(new Error('It was not saved.'), { name: 'ModalCancelError' });
}

function asBytes({ format, content }: Draft): BlobPart {
  if (format === 'base64') {
    return Uint8Array.from(atob(content as string), character => character.charCodeAt(0));
  }
  return format === 'json' ? `${JSON.stringify(content, null, 1)}\n` : (content as string);
}

export class VmDocument {
  private readonly context: IContext;
  /** What the save that is under way has sent. */
  private sent: Draft | null = null;
  /** The drafts that are to be saved, of which the first is on its way. */
  private queue: Draft[] = [];
  /** The text as it was opened, if it mixes line ends. */
  private mixedText = '';

  constructor(
    context: DocumentRegistry.Context,
    private readonly files: VmFiles,
    private readonly documents: IDocumentManager,
    private readonly localFolder: () => string
  ) {
    this.context = context as IContext;
    // Only autosave and checkpoints ask this.
    Object.defineProperty(context, 'canSave', { value: false });
    const revert = context.revert.bind(context);
    void context.ready.then(() => this.onLoad());
    Object.assign(context, {
      revert: () => revert().then(() => this.onLoad()),
      _maybeSave: (draft: Draft) => this.save(draft),
      saveAs: () => this.saveAs(false),
      download: () => this.download()
    });
    // Older JupyterLabs take what is typed during a save to have been saved too.
    context.saveState.connect((_, state) => state === 'completed' && this.sent && (context.model.dirty = !this.has(this.sent)));
  }

  saveAfterThis(): void {
    if (this.queue.length) {
      this.queue[1] = this.context._createSaveOptions();
    }
  }

  private get path(): string {
    return withRealPaths(this.context.path);
  }

  private has({ content }: Draft): boolean {
    return JSON.stringify(content) === JSON.stringify(this.context._createSaveOptions().content);
  }

  private onLoad(): void {
    const { model, contentsModel } = this.context;
    this.mixedText = this.files.drive.mixedTexts.get(this.path) ?? '';
    // JupyterLab keeps the old text if the file is now empty.
    if (contentsModel?.hash === HASH_OF_NOTHING && model.toString()) {
      model.fromString('');
      model.dirty = false;
    }
  }

  private async withLineEnds(draft: Draft): Promise<Draft> {
    return this.mixedText ? { ...draft, content: await this.files.withLineEndsOf(this.mixedText, draft.content as string) } : draft;
  }

  private async save(draft: Draft, base = this.context.contentsModel?.hash ?? ''): Promise<Contents.IModel> {
    this.queue = [draft];
    try {
      const saved = await this.files.saveOver(base, this.path, await this.withLineEnds(draft));
      const [, next] = this.queue.splice(0);
      this.sent = draft;
      // Should the next one fail, this is still the version that the user has seen.
      this.context._updateContentsModel(saved);
      return next ? this.save(next) : saved;
    } catch (error) {
      draft = this.queue.splice(0).at(-1) ?? draft;
      const isConflict = error instanceof Conflict;
      const answer = await (isConflict ? askAboutConflict(this.path, error) : offerRescue(this.path, error as Error));
      if (answer === REVERT) {
        await this.context.revert();
        this.sent = this.context._createSaveOptions();
        return this.context.contentsModel as Contents.IModel;
      } else if (answer === DOWNLOAD) {
        await this.download();
      } else if (answer === SAVE_AS) {
        await this.saveAs(!isConflict);
      } else if (answer && isConflict) {
        return this.save(draft, error.hash);
      }
      (this.context.saveState as Signal<IContext, DocumentRegistry.SaveState>).emit('failed');
      throw notSaved();
    }
  }

  private async saveAs(isLocal: boolean): Promise<boolean> {
    const { context, documents } = this;
    const name = PathExt.basename(this.path);
    const place = await askForPlace((await this.files.mayRun()) ? this.path : null, name, isLocal);
    if (!place) {
      return false;
    }
    const folder = place.isLocal ? this.localFolder() : PathExt.dirname(this.path);
    const path = `/${PathExt.resolve('/', folder, place.path, /(^|\/)\.{0,2}$/.test(place.path) ? name : '')}`;
    if (!place.isLocal && path === this.path) {
      return context.save().then(
        () => true,
        () => false
      );
    }
    const draft = context._createSaveOptions();
    let saved: Contents.IModel | null;
    try {
      if (place.path.startsWith('~')) {
        throw new Error('Write the folder in place of ~.');
      }
      const exact = await this.withLineEnds(draft);
      saved = await (place.isLocal ? this.saveLocally(path, exact) : this.saveOnVm(path, exact));
    } catch (error) {
      await showErrorMessage(`${path} was not saved`, error as Error);
      return this.saveAs(place.isLocal);
    }
    if (saved && (await this.show(saved.path)) && this.has(draft)) {
      context.model.dirty = false;
      await documents.closeFile(context.path);
    }
    return saved !== null;
  }

  /** Returns false if the file is open with unsaved text of its own, and so can't show what was saved. */
  private async show(path: string): Promise<boolean> {
    const open = this.documents.findWidget(path, null)?.context;
    if (open?.model.dirty) {
      return false;
    }
    await open?.revert();
    return this.documents.openOrReveal(path) !== undefined;
  }

  private async saveOnVm(path: string, draft: Draft, base = ''): Promise<Contents.IModel | null> {
    try {
      return await this.files.saveOver(base, path, draft);
    } catch (error) {
      if (error instanceof Conflict) {
        return (await askToOverwrite(path, error.difference)) && this.saveOnVm(path, draft, error.hash);
      }
      throw error;
    }
  }

  private async saveLocally(path: string, draft: Draft): Promise<Contents.IModel | null> {
    // On news of a save, JupyterLab's Save As would close this document as unsaved. This drive's news goes nowhere.
    const drive = new Drive({ serverSettings: this.documents.services.serverSettings });
    const isFree = await drive.get(path.slice(1), { content: false }).then(
      () => false,
      (error: unknown) => statusOf(error) === Status.NotFound
    );
    return isFree || (await askToOverwrite(path.slice(1))) ? drive.save(path.slice(1), draft) : null;
  }

  /** What the editor shows, which needs no VM. */
  private async download(): Promise<void> {
    await this.context.ready;
    const draft = this.context._createSaveOptions();
    // Without Jupyter's server, this is the last way to keep the text.
    const blob = new Blob([asBytes(await this.withLineEnds(draft).catch(() => draft))], { type: 'application/octet-stream' });
    const url = URL.createObjectURL(blob);
    download(url, PathExt.basename(this.path));
    setTimeout(() => URL.revokeObjectURL(url), BLOB_MILLISECONDS);
  }
}
