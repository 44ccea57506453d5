import { Database, type DynamoDBSender, type Item, type Write } from '../../../shared/database.js';
import type { Deadline } from '../../../shared/deadline.js';
import { createDynamoDBClient } from '../../../shared/dynamodb-client.js';
import type { NewRecord } from '../../core/record.js';
import type { Expectation, PutResult, Snapshot, Store } from '../../core/store.js';
import type { TableOptions } from '../../table-options.js';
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

  async function put(record: NewRecord, expected: Expectation, writes: readonly Write[], deadline: Deadline) {
    const nowMs = Date.now();
    const Item = toItem(record, nowMs);
    Item.answer = record.response && (await pack(record.response, Item.expiresAtMs, table, deadline));
    Item.checkpoints = record.checkpoints && (await pack(record.checkpoints, Item.expiresAtMs, table, deadline));
    const Put = { TableName: tableName, Item, ...conditionOf(expected, nowMs) };
    const failed = await database.write([{ Put }, ...writes], deadline);
    if (!failed) return WRITTEN;
    if (failed.index > 0) return { kind: 'conditionFailed', index: failed.index - 1, item: failed.item } as const;
    return { kind: 'taken', ...(await snapshotOf(failed.item, deadline)) } as const;
  }

  const explain = (writes: readonly Write[], firstIndex: number) => (error: unknown) => {
    throw toStoreError(error, { tableName, writes, firstIndex });
  };

  return {
    get: (pk, deadline) =>
      database
        .get(tableName, { pk }, deadline)
        .then((item) => snapshotOf(item, deadline))
        .catch(explain([], 0)),
    put: (record, expected, writes, deadline) => put(record, expected, writes, deadline).catch(explain(writes, 1)),
    async transact(writes, deadline) {
      const failed = await database.write(writes, deadline, true).catch(explain(writes, 0));
      return failed ? { kind: 'conditionFailed', ...failed } : WRITTEN;
    },
  };
}

const WRITTEN = { kind: 'written' } as const satisfies PutResult;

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
