import { randomUUID } from 'node:crypto';
import type { Deadline } from '../../shared/deadline.js';
import { digest } from '../../shared/digest.js';
import { expectationOf, holds } from './acquire.js';
import { PermanentStoreError } from './errors.js';
import type { RecordContent } from './record.js';
import type { Store } from './store.js';
import { UNFINISHED_LIFE_MS } from './times.js';

/** A checkpoint's name and its JSON value. Without a value, the checkpoint is removed. */
export type Entry = readonly [name: string, value?: unknown];

/** A step's checkpoint. Only an `atMostOnce` step saves that it has started. */
export type StepState =
  { readonly state: 'started' | 'notStored' } | { readonly state: 'finished'; readonly json: string };

const STEP_PREFIX = 'step:';
const MAX_INLINE_LENGTH = 2048;

export const entryOf = (step: string, state?: StepState): Entry => [STEP_PREFIX + step, state];

/**
 * An operation's saved progress. Each write of its record carries the recent checkpoints. Once those are long they move
 * to a page, which is a record of its own that never changes, so that steps cost in proportion to their number.
 *
 * The record's text is an object of checkpoints or, once there are pages, `[pageCounts, ...recentEntries]`.
 */
export class Checkpoints {
  private readonly paged = new Map<string, unknown>();
  private readonly recent: Map<string, unknown>;
  /** How many pages each series has, oldest first. An attempt starts a new series, so that no two write one page. */
  private readonly pageCounts: Record<string, number>;
  private series: string | undefined;
  private savedLength: number;
  private paging: Promise<void> | undefined;

  constructor(private readonly record: RecordContent) {
    const saved = record.checkpoints ? JSON.parse(record.checkpoints) : {};
    const [pageCounts, ...entries] = Array.isArray(saved) ? saved : [{}, ...Object.entries(saved)];
    this.pageCounts = pageCounts;
    this.recent = new Map(entries);
    this.savedLength = record.checkpoints?.length ?? 0;
  }

  get all(): Record<string, unknown> {
    return Object.fromEntries([...new Map([...this.paged, ...this.recent])].filter(([, value]) => value !== undefined));
  }

  /** The state of each step, by its name. */
  get steps(): Record<string, StepState['state']> {
    const steps = Object.entries(this.all as Record<string, StepState>).filter(([name]) =>
      name.startsWith(STEP_PREFIX),
    );
    return Object.fromEntries(steps.map(([name, { state }]) => [name.slice(STEP_PREFIX.length), state]));
  }

  step(name: string): StepState | undefined {
    const [key] = entryOf(name);
    return (this.recent.has(key) ? this.recent : this.paged).get(key) as StepState | undefined;
  }

  /** Changes it in memory. The record's next write saves it. */
  set(...[name, value]: Entry): void {
    this.recent.set(name, value);
  }

  /** The text for the record's next write, with `more` as if it had been set. */
  text(...more: Entry[]): string | undefined {
    const entries = [...this.recent, ...more];
    const hasPages = Object.keys(this.pageCounts).length > 0;
    if (entries.length === 0 && !hasPages) return undefined;
    const text = JSON.stringify(hasPages ? [this.pageCounts, ...entries.map(toSaved)] : Object.fromEntries(entries));
    this.savedLength = text.length;
    return text;
  }

  /** Reads the pages. With `lifeMs`, it also makes sure that they outlive a record that is given that life. */
  async load(store: Store<unknown>, deadline: Deadline, lifeMs?: number): Promise<void> {
    const reads = this.pages(lifeMs).map(async (page) => {
      const { record: found, nowMs } = await store.get(page.id, deadline);
      if (!found?.checkpoints) {
        // Another attempt may have completed the operation meanwhile, and dropped its pages.
        if (!holds(await store.get(this.record.id, deadline), this.record)) throw new Error('The key has changed.');
        throw new PermanentStoreError(`The store has lost saved steps of operation ${page.operationId}.`);
      }
      if (lifeMs && found.expiresAtMs < nowMs + lifeMs + UNFINISHED_LIFE_MS / 2) {
        await store.put({ ...page, checkpoints: found.checkpoints }, expectationOf(page), [], deadline);
      }
      return JSON.parse(found.checkpoints) as Entry[];
    });
    for (const [name, value] of (await Promise.all(reads)).flat()) this.paged.set(name, value);
  }

  /** Moves long checkpoints to a page, before the record names it. The release of an earlier format cannot read one. */
  async shorten(store: Store<unknown>, deadline: Deadline, lifeMs: number): Promise<void> {
    if (this.savedLength <= MAX_INLINE_LENGTH || this.record.format < 3) return;
    this.paging ??= this.addPage(store, deadline, lifeMs).finally(() => {
      this.paging = undefined;
    });
    await this.paging;
  }

  /** For a completed operation, whose steps may hold personal data. A page that this misses expires by itself. */
  async dropPages(store: Store<unknown>, deadline: Deadline): Promise<void> {
    const drops = this.pages().map((page) => store.put({ ...page, lifeMs: 1 }, expectationOf(page), [], deadline));
    await Promise.allSettled(drops);
  }

  private async addPage(store: Store<unknown>, deadline: Deadline, lifeMs: number): Promise<void> {
    const entries = [...this.recent];
    const series = this.series ?? randomUUID();
    const index = this.pageCounts[series] ?? 0;
    // A put that fails may still land, so its series ends there.
    this.series = undefined;
    const checkpoints = JSON.stringify(entries.map(toSaved));
    await store.put({ ...this.page(series, index, lifeMs), checkpoints }, { kind: 'vacant' }, [], deadline);
    this.series = series;
    this.savedLength = 0;
    this.pageCounts[series] = index + 1;
    for (const [name, value] of entries) {
      this.paged.set(name, value);
      if (this.recent.get(name) === value) this.recent.delete(name);
    }
  }

  private pages(recordLifeMs = 0) {
    return Object.entries(this.pageCounts).flatMap(([series, length]) =>
      Array.from({ length }, (_, index) => this.page(series, index, recordLifeMs)),
    );
  }

  // The margin covers the renewals with which a running attempt extends its record's life.
  private page(series: string, index: number, recordLifeMs: number) {
    const { format, fingerprint, operationId, startedAtMs, attempt } = this.record;
    const operation = { format, fingerprint, operationId, startedAtMs, attempt, subject: 'steps', mayHaveRun: false };
    const own = { id: digest(`${series}#${index}`), owner: series, revision: 1, state: 'refused' } as const;
    return { ...operation, ...own, leaseMs: 0, lifeMs: recordLifeMs + UNFINISHED_LIFE_MS };
  }
}

// In an array, JSON would turn `undefined` into `null`.
const toSaved = (entry: Entry): Entry => (entry[1] === undefined ? [entry[0]] : entry);
