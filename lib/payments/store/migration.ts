import type { Item, Write } from '../../shared/database.js';
import { forEachAtMost } from '../../shared/for-each-at-most.js';
import { missingMovementsOf } from '../movements/backfill.js';
import { captureAttributesOf } from '../movements/journal.js';
import type { Services } from '../operations/services.js';
import { addressOfKey, listPartitionOf, membersOf, pointerKeyOf, toRecord } from './items.js';
import { ifVersionIs, type PaymentsTable } from './payments-table.js';

// Format 1 had no pointers from customers to payments, and its refunds were in no list. Formats 1 and 2 had no
// movements. This migration adds all three.
// It changes no member of a record and no version, so it can neither lose another write nor cause an event.

const MINUTE_MS = 60_000;
/** It is started every minute. */
const LONGEST_RUN_MS = 45_000;
/** During a deploy, the earlier release still writes until its last reconciler ends. A second pass finds that. */
const SECOND_PASS_AFTER_MS = 20 * MINUTE_MS;
/** If the second pass is this late, the deploy may have been rolled back, and the first pass proves nothing. */
const FIRST_PASS_HOLDS_MS = 24 * 60 * MINUTE_MS;
const PASSES = 2;
// The most keys that one call can look up.
const ITEMS_PER_PAGE = 100;
const WRITES_AT_ONCE = 16;

interface Progress {
  /** Zero until it is stored. */
  readonly version: number;
  /** How many scans of the whole table have ended. */
  readonly passes: number;
  readonly firstPassEndedAtMs?: number;
  /** Where the scan that is under way goes on. */
  readonly lastKey?: Item;
  /** How many shards the records seen so far are spread over. */
  readonly shards: number;
  /** Whether the release of format 2 had made the lists whole already. */
  readonly hasLists?: boolean;
}

// Progress never goes back, so a process reads it again only while what it knows is not enough.
const knownProgress = new WeakMap<PaymentsTable, Progress>();

const keyOf = ({ mode }: PaymentsTable, sk = 'movements') => ({ pk: `migration#${mode}`, sk });

async function readProgress({ table, deadline }: Services, isEnough: (known: Progress) => boolean): Promise<Progress> {
  const known = knownProgress.get(table);
  if (known && isEnough(known)) return known;
  const item = await table.getItem(keyOf(table), deadline);
  const earlierItem = item ? undefined : await table.getItem(keyOf(table, 'lists'), deadline);
  const earlier = earlierItem && membersOf<Progress>(earlierItem);
  const progress = item
    ? membersOf<Progress>(item)
    : { version: 0, passes: 0, shards: earlier?.shards ?? 1, hasLists: earlier && isComplete(earlier) };
  knownProgress.set(table, progress);
  return progress;
}

const ageOfFirstPassMs = ({ firstPassEndedAtMs = 0 }: Progress): number => Date.now() - firstPassEndedAtMs;

const isComplete = (progress: Progress): boolean =>
  progress.passes >= PASSES || (progress.passes > 0 && ageOfFirstPassMs(progress) < FIRST_PASS_HOLDS_MS);

const hasWork = (progress: Progress): boolean =>
  progress.passes === 0 || (progress.passes < PASSES && ageOfFirstPassMs(progress) >= SECOND_PASS_AFTER_MS);

/** How many shards the records of format 1 use, or nothing while some of them may be missing from a list. */
export async function migratedShards(services: Services): Promise<number | undefined> {
  const hasLists = (progress: Progress) => progress.hasLists || isComplete(progress);
  const progress = await readProgress(services, hasLists);
  return hasLists(progress) ? progress.shards : undefined;
}

/** Whether every record of an earlier release has its movements. */
export const isMigrated = async (services: Services): Promise<boolean> =>
  isComplete(await readProgress(services, isComplete));

/** Goes on from where the last run stopped. Of two runs at once, the slower one stops. */
export async function migrate(services: Services): Promise<{ finished: boolean; migrated: number }> {
  const { table, deployment, deadline } = services;
  const run = deadline.within(LONGEST_RUN_MS);
  let progress = await readProgress(services, (known) => !hasWork(known));
  let migrated = 0;
  while (hasWork(progress) && !run.passed) {
    const { items, lastKey } = await scanPage(services, progress.lastKey);
    const records = items.filter(({ kind }) => kind === 'payment' || kind === 'refund');
    const pointedIds = await idsWithPointers(services, records);
    await forEachAtMost(WRITES_AT_ONCE, records, async (item) => {
      const transactions = [
        pointedIds.has(item.id) ? [] : pointerWrites(table, item),
        indexWrites(table, item),
        await missingMovementsOf(services, toRecord(item)),
      ].filter((writes) => writes.length > 0);
      // A condition fails where a newer write has made this one needless.
      for (const writes of transactions) await table.database.write(writes, deadline);
      if (transactions.length > 0) migrated++;
    });

    const shards = Math.max(progress.shards, table.shards, ...items.map(shardsOf));
    // Before the progress that depends on it. The reconciler checks the records of every shard that is remembered.
    if (shards > progress.shards || progress.version === 0) await deployment.remember(deadline, shards);
    const next: Progress = {
      ...progress,
      version: progress.version + 1,
      passes: progress.passes + (lastKey ? 0 : 1),
      firstPassEndedAtMs: progress.firstPassEndedAtMs ?? (lastKey ? undefined : Date.now()),
      lastKey,
      shards,
    };
    const put = table.put({ ...keyOf(table), ...next }, ifVersionIs(progress.version));
    if (await table.database.write([put], deadline)) break;
    progress = next;
  }
  return { finished: isComplete(progress), migrated };
}

// Records of every format, because a change of an old record adds neither its pointer nor its earlier movements.
function scanPage({ table, deadline }: Services, startKey: Item | undefined) {
  const input = {
    TableName: table.tableName,
    FilterExpression: '#mode = :mode',
    ExpressionAttributeNames: { '#mode': 'mode' },
    ExpressionAttributeValues: { ':mode': table.mode },
    ConsistentRead: true,
    Limit: ITEMS_PER_PAGE,
    ExclusiveStartKey: startKey,
  };
  return table.database.scan(input, deadline);
}

const pointerOf = (item: Item) => pointerKeyOf(addressOfKey(item), 'customer', item.customer);

async function idsWithPointers({ table, deadline }: Services, items: readonly Item[]): Promise<Set<string>> {
  const keys = items.filter(({ customer }) => customer).map(pointerOf);
  return new Set((await table.database.peek(table.tableName, keys, deadline)).map(({ sk }) => sk));
}

function pointerWrites(table: PaymentsTable, item: Item): Write[] {
  if (!item.customer) return [];
  const unlessRedacted = {
    TableName: table.tableName,
    Key: { pk: item.pk, sk: item.sk },
    ConditionExpression: 'customer = :customer',
    ExpressionAttributeValues: { ':customer': item.customer },
  };
  return [{ ConditionCheck: unlessRedacted }, table.put(pointerOf(item))];
}

/** Puts a refund in its list, and a payment's capture among the movements. */
function indexWrites(table: PaymentsTable, item: Item): Write[] {
  const { pk, sk, id, kind, tenant, version } = item;
  const listShard = listPartitionOf(tenant, kind, table.shardOf(id));
  const wanted = Object.entries({ listShard, ...captureAttributesOf(table, toRecord(item)) });
  const missing = wanted.filter(([name]) => !(name in item));
  if (missing.length === 0) return [];
  const update = {
    TableName: table.tableName,
    Key: { pk, sk },
    // The pipe publishes every write whose item has an `event`.
    UpdateExpression: `SET ${missing.map(([name]) => `${name} = :${name}`).join(', ')} REMOVE #event`,
    ConditionExpression: 'version = :version',
    ExpressionAttributeNames: { '#event': 'event' },
    ExpressionAttributeValues: Object.fromEntries(
      [...missing, ['version', version]].map(([name, value]) => [`:${name}`, value]),
    ),
  };
  return [{ Update: update }];
}

/** The least number of shards that covers the item in both indexes. Each partition's name ends with its shard. */
const shardsOf = ({ listShard = '', checkShard = '' }: Item): number =>
  1 + Math.max(...[listShard, checkShard].map((partition) => Number(/#(\d+)$/.exec(partition)?.[1] ?? 0)));
