import { ALL_TIME, type DateRange } from '../../shared/date-range.js';
import { hexTime } from '../../shared/ids.js';
import type { Services } from '../operations/services.js';
import { membersOf } from '../store/items.js';
import { ifVersionIs } from '../store/payments-table.js';
import { CHECK_INDEX, type Keys, queryOf, TABLE_KEYS } from '../store/tables.js';
import { isLate, LATE_AFTER_MS, latePartitionOf, movementsIn, queueOf } from './journal.js';
import type { Movement } from './movement.js';

/** The longest time between a write's planning and its showing in an index. It is above a function's timeout. */
const WRITE_SHOWS_WITHIN_MS = 30_000;
const INDEX_LAG_MS = 1000;
// Keeps a closing within an item's size. The others go to the next period.
const MOST_RECENT_IDS = 5000;
/** The copies of late movements are read after every shard. */
const LATE_SOURCE = 0xffff;
const ITEMS_PER_QUERY = 200;

/** How long after its end a period can be closed. By then, only a late movement can still be added to it. */
export const CLOSES_AFTER_MS = LATE_AFTER_MS + WRITE_SHOWS_WITHIN_MS;

/** Says which late movements the time before `untilMs` holds, for ever. */
interface Closing {
  readonly untilMs: number;
  /** It holds all that were recorded before this. */
  readonly recordedBeforeMs: number;
  /** Later writes may have been under way, so it names those that it holds. */
  readonly recentIds: readonly string[];
}

/** `atMs` is when the money moved. If that period was closed before we knew, it is when we recorded the movement. */
export type BookedMovement = Movement & { readonly atMs: number };

/** The movements of all tenants by period. A period that was closed gives the same ones every time. */
export class Books {
  private constructor(
    private readonly services: Services,
    private readonly closings: readonly Closing[],
  ) {}

  /** Closes all time before `untilMs` first, which must be at least `CLOSES_AFTER_MS` ago. */
  static async open(services: Services, untilMs = 0): Promise<Books> {
    const { table, deadline } = services;
    const pk = `closings#${table.mode}`;
    const books = new Books(services, (await table.getPartition(pk, '', deadline)).map(membersOf<Closing>));
    if (untilMs <= (books.closings.at(-1)?.untilMs ?? 0)) return books;

    const recordedBeforeMs = Date.now() - WRITE_SHOWS_WITHIN_MS;
    const recentIds: string[] = [];
    for await (const { id, movedAtMs } of books.recordedLate({ ...ALL_TIME, fromMs: recordedBeforeMs })) {
      if (movedAtMs < untilMs && recentIds.push(id) === MOST_RECENT_IDS) break;
    }
    // Closings are numbered, so of two at once one fails and starts again.
    const closing = { pk, sk: hexTime(books.closings.length), untilMs, recordedBeforeMs, recentIds };
    await table.database.write([table.put(closing, ifVersionIs(undefined))], deadline);
    if (recentIds.length > 0) await deadline.sleep(INDEX_LAG_MS);
    return Books.open(services, untilMs);
  }

  /** Reads only this range's items, one page at a time. */
  async *movementsIn(range: DateRange): AsyncGenerator<BookedMovement> {
    for await (const { booked } of this.itemsIn(range)) if (booked) yield booked;
  }

  /** Every item from `start` on, in the order of `place`: its source and its time in hex. Items can share a place. */
  async *itemsIn(range: DateRange, start = '') {
    const { table, deployment, deadline } = this.services;
    const [first = 0, startMs = 0] = (start.match(/.{12}/g) ?? []).map((hex) => Number.parseInt(hex, 16));
    const sources = [...Array(await deployment.highestShards(deadline)).keys(), LATE_SOURCE];
    for (const source of sources.filter((each) => each >= first)) {
      const rest = { ...range, fromMs: Math.max(range.fromMs, source === first ? startMs : 0) };
      const isCopy = source === LATE_SOURCE;
      const shard = `${table.mode}#${queueOf(source)}`;
      for await (const movement of isCopy ? this.recordedLate(rest) : this.read(CHECK_INDEX, shard, rest)) {
        const atMs = isCopy ? movement.recordedAtMs : movement.movedAtMs;
        // A late movement is stored twice, and its copy counts only in place of an original that missed its period.
        const booked = this.missedItsPeriod(movement) === isCopy ? { ...movement, atMs } : undefined;
        yield { place: hexTime(source) + hexTime(atMs), booked };
      }
    }
  }

  private missedItsPeriod(movement: Movement): boolean {
    const closing = isLate(movement) && this.closings.find(({ untilMs }) => movement.movedAtMs < untilMs);
    return closing
      ? movement.recordedAtMs >= closing.recordedBeforeMs && !closing.recentIds.includes(movement.id)
      : false;
  }

  private recordedLate(range: DateRange): AsyncGenerator<Movement> {
    return this.read(TABLE_KEYS, latePartitionOf(this.services.table), range);
  }

  private async *read(keys: Keys, partition: string, { fromMs, toMs }: DateRange): AsyncGenerator<Movement> {
    if (fromMs >= toMs) return;
    const { table, deadline } = this.services;
    // A sort key starts with its time, and `~` sorts after whatever follows that.
    const values = { ':from': hexTime(fromMs), ':to': `${hexTime(toMs - 1)}~` };
    const input = queryOf(table.tableName, keys, partition, `${keys.sortKey} BETWEEN :from AND :to`, values);
    for await (const items of table.database.pages({ ...input, Limit: ITEMS_PER_QUERY }, deadline))
      yield* items.flatMap(movementsIn);
  }
}
