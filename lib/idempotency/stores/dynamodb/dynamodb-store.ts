import { Database, type DynamoDBSender, type Item, type Write } from '../../../shared/database.js';
import type { Deadline } from '../../../shared/deadline.js';
import { createDynamoDBClient } from '../../../shared/dynamodb-client.js';
import { type Expectation, type Put, type PutResult, type Store, WRITTEN } from '../../core/store.js';
import type { TableOptions } from '../../table-options.js';
import { gatherPuts } from '../gather.js';
import { Batches } from './batch.js';
import { itemOf, snapshotOf } from './key-item.js';
import { keyTableNameOf } from './key-table.js';
import { explainer } from './store-error.js';

const MAX_STATEMENTS = 25;

/** Keys in a DynamoDB table. A handler's writes are the actions of lib-dynamodb's `TransactWriteCommand`. */
export function dynamoDBStore(options: TableOptions = {}): Store<Write> & Required<Pick<Store<Write>, 'transact'>> {
  const tableName = keyTableNameOf(options);
  // The option's type names no class of the SDK, so that users of other stores need not have it.
  const database = new Database((options.client as DynamoDBSender | undefined) ?? createDynamoDBClient());
  const batches = new Batches(database, tableName);

  const taken = async (item: Item | undefined, deadline: Deadline) =>
    ({ kind: 'taken', ...(await snapshotOf(item, { database, tableName, deadline })) }) as const;

  async function put({ record, expected }: Put, deadline: Deadline, writes: readonly Write[] = []): Promise<PutResult> {
    const Item = await itemOf(record, { database, tableName, deadline });
    const Put = { TableName: tableName, Item, ...conditionOf(expected, Date.now()) };
    const failed = await database.write([{ Put }, ...writes], deadline);
    if (!failed) return WRITTEN;
    if (failed.index > 0) return { kind: 'conditionFailed', index: failed.index - 1, item: failed.item };
    return taken(failed.item, deadline);
  }

  async function putMany(puts: readonly Put[], deadline: Deadline) {
    const table = { database, tableName, deadline };
    const items = puts.map(async ({ record, expected }) => ({ item: await itemOf(record, table), expected }));
    const results = await batches.put(await Promise.all(items), deadline);
    return Promise.all(results.map((found) => (found === 'written' ? WRITTEN : found && taken(found, deadline))));
  }
  const gathered = gatherPuts({ maxSize: MAX_STATEMENTS, putOne: put, putMany });

  return {
    get: (pk, deadline) =>
      database
        .get(tableName, { pk }, deadline)
        .then((item) => snapshotOf(item, { database, tableName, deadline }))
        .catch(explainer(tableName, [], 0)),
    put(record, expected, writes, deadline) {
      const one = { record, expected };
      const putting = writes.length === 0 && batches.isAllowed ? gathered(one, deadline) : put(one, deadline, writes);
      return putting.catch(explainer(tableName, writes, 1));
    },
    async transact(writes, deadline) {
      const failed = await database.write(writes, deadline, true).catch(explainer(tableName, writes, 0));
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
  // Items of format 1 have no revision.
  return {
    ConditionExpression:
      '#owner = :owner AND attribute_not_exists(answer) AND (attribute_not_exists(revision) OR revision <= :revision)',
    ExpressionAttributeNames: { '#owner': 'owner' },
    ExpressionAttributeValues: { ':owner': expected.owner, ':revision': expected.maxRevision },
  };
}
