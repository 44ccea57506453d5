import { randomUUID } from 'node:crypto';
import type { Deadline } from '../../shared/deadline.js';
import { digest } from '../../shared/digest.js';
import { PermanentStoreError } from './errors.js';
import type { RecordContent } from './record.js';
import type { Expectation, Store } from './store.js';
import { UNFINISHED_LIFE_MS } from './times.js';

/** A checkpoint's name and its JSON value. Without a value, the checkpoint is removed. */
export type Entry = readonly [name: string, value?: unknown];

const MAX_INLINE_LENGTH = 2048;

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

  get(name: string): unknown {
    return (this.recent.has(name) ? this.recent : this.paged).get(name);
  }

  /** Changes it in memory. The record's next write saves it. */
  set(...[name, value]: Entry): void {
    this.recent.set(name, value);
  }

  get all(): Record<string, unknown> {
    return Object.fromEntries([...new Map([...this.paged, ...this.recent])].filter(([, value]) => value !== undefined));
  }

  get hasPages(): boolean {
    return Object.keys(this.pageCounts).length > 0;
  }

  /** The text for the record's next write, with `more` as if it had been set. */
  text(...more: Entry[]): string | undefined {
    const entries = [...this.recent, ...more];
    if (entries.length === 0 && !this.hasPages) return undefined;
    const text = JSON.stringify(
      this.hasPages ? [this.pageCounts, ...entries.map(toSaved)] : Object.fromEntries(entries),
    );
    this.savedLength = text.length;
    return text;
  }

  /** Reads the pages. With `lifeMs`, it also makes sure that they outlive a record that is given that life. */
  async load(store: Store<unknown>, deadline: Deadline, lifeMs?: number): Promise<void> {
    const texts = await this.forEachPage(async (series, index) => {
      const { record, nowMs } = await store.get(pageIdOf(series, index), deadline);
      if (!record?.checkpoints) {
        throw new PermanentStoreError(`The store has lost saved steps of operation ${this.record.operationId}.`);
      }
      if (lifeMs && record.expiresAtMs < nowMs + lifeMs + UNFINISHED_LIFE_MS / 2) {
        await store.put(this.page(series, index, record.checkpoints, lifeMs), ownedBy(series), [], deadline);
      }
      return record.checkpoints;
    });
    for (const text of texts) for (const [name, value] of JSON.parse(text)) this.paged.set(name, value);
  }

  /** Moves long checkpoints to a page, before the record names it. The release of an earlier format cannot read one. */
  async shorten(store: Store<unknown>, lifeMs: number, deadline: Deadline): Promise<void> {
    if (this.savedLength <= MAX_INLINE_LENGTH || this.record.format < 3) return;
    this.paging ??= this.addPage(store, lifeMs, deadline).finally(() => {
      this.paging = undefined;
    });
    await this.paging;
  }

  private async addPage(store: Store<unknown>, lifeMs: number, deadline: Deadline): Promise<void> {
    const entries = [...this.recent];
    const series = this.series ?? randomUUID();
    const index = this.pageCounts[series] ?? 0;
    // A put that fails may still land, so its series ends there.
    this.series = undefined;
    const page = this.page(series, index, JSON.stringify(entries.map(toSaved)), lifeMs);
    await store.put(page, { kind: 'vacant' }, [], deadline);
    this.series = series;
    this.savedLength = 0;
    this.pageCounts[series] = index + 1;
    for (const [name, value] of entries) {
      this.paged.set(name, value);
      if (this.recent.get(name) === value) this.recent.delete(name);
    }
  }

  /** For a completed operation, whose steps may hold personal data. A page that this misses expires by itself. */
  async dropPages(store: Store<unknown>, deadline: Deadline): Promise<void> {
    await this.forEachPage((series, index) => {
      const empty = { ...this.page(series, index, undefined, 0), lifeMs: 1 };
      return Promise.allSettled([store.put(empty, ownedBy(series), [], deadline)]);
    });
  }

  private forEachPage<Result>(visit: (series: string, index: number) => Promise<Result>): Promise<Result[]> {
    const counts = Object.entries(this.pageCounts);
    return Promise.all(
      counts.flatMap(([series, length]) => Array.from({ length }, (_, index) => visit(series, index))),
    );
  }

  // The margin covers the renewals with which a running attempt extends its record's life.
  private page(series: string, index: number, checkpoints: string | undefined, recordLifeMs: number) {
    const { format, fingerprint, operationId, startedAtMs, attempt } = this.record;
    const operation = { format, fingerprint, operationId, startedAtMs, attempt, subject: 'steps', mayHaveRun: false };
    const own = { id: pageIdOf(series, index), owner: series, revision: 1, state: 'refused', checkpoints } as const;
    return { ...operation, ...own, leaseMs: 0, lifeMs: recordLifeMs + UNFINISHED_LIFE_MS };
  }
}

const pageIdOf = (series: string, index: number): string => digest(`${series}#${index}`);

const ownedBy = (series: string): Expectation => ({ kind: 'owned', owner: series, maxRevision: 1 });

// In an array, JSON would turn `undefined` into `null`.
const toSaved = (entry: Entry): Entry => (entry[1] === undefined ? [entry[0]] : entry);
