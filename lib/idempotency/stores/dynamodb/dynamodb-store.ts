import { Database, type DynamoDBSender, type Item, type Write } from '../../../shared/database.js';
import type { Deadline } from '../../../shared/deadline.js';
import { createDynamoDBClient } from '../../../shared/dynamodb-client.js';
import type { NewRecord } from '../../core/record.js';
import {
  type Expectation,
  type Put,
  type PutResult,
  type Snapshot,
  type Store,
  type Taken,
  WRITTEN,
  type Written,
} from '../../core/store.js';
import type { TableOptions } from '../../table-options.js';
import { gatherPuts } from '../gather.js';
import { Batches, MAX_STATEMENTS } from './batch.js';
import { toItem, toRecord } from './key-item.js';
import { keyTableNameOf } from './key-table.js';
import { pack, unpack } from './packed-text.js';
import { toStoreError } from './store-error.js';

/** Keys in a DynamoDB table. A handler's writes are the actions of lib-dynamodb's `TransactWriteCommand`. */
export function dynamoDBStore(options: TableOptions = {}): Store<Write> & Required<Pick<Store<Write>, 'transact'>> {
  const tableName = keyTableNameOf(options);
  // The option's type names no class of the SDK, so that users of other stores need not have it.
  const database = new Database((options.client as DynamoDBSender | undefined) ?? createDynamoDBClient());
  const table = { database, tableName };

  async function snapshotOf(item: Item | undefined, deadline: Deadline): Promise<Snapshot> {
    const nowMs = Date.now();
    // The parts of an expired record may be gone.
    if (!item || item.expiresAtMs <= nowMs) return { record: undefined, nowMs };
    const response = item.answer && (await unpack(item.answer, table, deadline));
    const checkpoints = item.checkpoints && (await unpack(item.checkpoints, table, deadline));
    return { record: { ...toRecord(item), response, checkpoints }, nowMs };
  }

  async function itemOf(record: NewRecord, deadline: Deadline): Promise<Item> {
    const item = toItem(record, Date.now());
    item.answer = record.response && (await pack(record.response, item.expiresAtMs, table, deadline));
    item.checkpoints = record.checkpoints && (await pack(record.checkpoints, item.expiresAtMs, table, deadline));
    return item;
  }

  const taken = async (item: Item | undefined, deadline: Deadline): Promise<Taken> => ({
    kind: 'taken',
    ...(await snapshotOf(item, deadline)),
  });

  async function put({ record, expected }: Put, writes: readonly Write[], deadline: Deadline): Promise<PutResult> {
    const Put = { TableName: tableName, Item: await itemOf(record, deadline), ...conditionOf(expected, Date.now()) };
    const failed = await database.write([{ Put }, ...writes], deadline);
    if (!failed) return WRITTEN;
    if (failed.index > 0) return { kind: 'conditionFailed', index: failed.index - 1, item: failed.item };
    return taken(failed.item, deadline);
  }

  const batches = new Batches(database, tableName);
  const gathered = gatherPuts({
    maxSize: MAX_STATEMENTS,
    putOne: (one, deadline) => put(one, [], deadline) as Promise<Written | Taken>,
    async putMany(puts, deadline) {
      const items = puts.map(async ({ record, expected }) => ({ item: await itemOf(record, deadline), expected }));
      const results = await batches.put(await Promise.all(items), deadline);
      return Promise.all(results.map((found) => (found === 'written' ? WRITTEN : found && taken(found, deadline))));
    },
  });

  const explain = (writes: readonly Write[], firstIndex: number) => (error: unknown) => {
    throw toStoreError(error, { tableName, writes, firstIndex });
  };

  return {
    get: (pk, deadline) =>
      database
        .get(tableName, { pk }, deadline)
        .then((item) => snapshotOf(item, deadline))
        .catch(explain([], 0)),
    put(record, expected, writes, deadline) {
      const one = { record, expected };
      const putting = writes.length === 0 && batches.isAllowed ? gathered(one, deadline) : put(one, writes, deadline);
      return putting.catch(explain(writes, 1));
    },
    async transact(writes, deadline) {
      const failed = await database.write(writes, deadline, true).catch(explain(writes, 0));
      return failed ? { kind: 'conditionFailed', ...failed } : WRITTEN;
    },
  };
}

function conditionOf(expected: Expectation, nowMs: number) {
  if (expected.kind === 'vacant') {
    return {
      ConditionExpression: 'attribute_not_exists(pk) OR expiresAtMs <= :now',
      ExpressionAttributeValues: { ':now': nowMs },
    };
  }
  const { owner, maxRevision } = expected;
  // Items of format 1 have no revision.
  const isNotNewer = maxRevision === 0 ? 'attribute_not_exists(revision)' : 'revision <= :revision';
  return {
    ConditionExpression: `#owner = :owner AND attribute_not_exists(answer) AND ${isNotNewer}`,
    ExpressionAttributeNames: { '#owner': 'owner' },
    ExpressionAttributeValues: { ':owner': owner, ...(maxRevision > 0 && { ':revision': maxRevision }) },
  };
}
