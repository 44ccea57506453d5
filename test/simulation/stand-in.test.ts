import {
  BatchExecuteStatementCommand,
  BatchGetCommand,
  GetCommand,
  PutCommand,
  QueryCommand,
  ScanCommand,
  TransactWriteCommand,
  UpdateCommand,
} from '@aws-sdk/lib-dynamodb';
import { unmarshall } from '@aws-sdk/util-dynamodb';
import { expect, inject, test } from 'vitest';
import { ensureTable } from '../../lib/testing/dynamodb-local/tables.js';
import { startTestDatabase } from '../../lib/testing/index.js';
import { copy, MemoryDynamoDB } from './memory-dynamodb.js';
import { bundleSimulation, runJob } from './simulate.js';
import { SHAPES } from './world.js';

// The first member that a request has tells its command.
const COMMANDS = {
  Statements: BatchExecuteStatementCommand,
  TransactItems: TransactWriteCommand,
  RequestItems: BatchGetCommand,
  Item: PutCommand,
  UpdateExpression: UpdateCommand,
  Key: GetCommand,
  KeyConditionExpression: QueryCommand,
  Limit: ScanCommand,
};

/** What the product can see of a call's end. Only sort keys put items in order, and an index's need not differ. */
async function outcomeOf(call, { TableName, IndexName, KeyConditionExpression }) {
  const shape = SHAPES[TableName];
  const sortKey = KeyConditionExpression && (shape.indexes?.find(({ name }) => name === IndexName) ?? shape).sortKey;
  const inOrder = (items) => items?.toSorted((a, b) => `${a.pk} ${a.sk}`.localeCompare(`${b.pk} ${b.sk}`));
  const itemOf = ({ Item }) => Item && copy(unmarshall(Item));
  try {
    const { Item, Items, LastEvaluatedKey, Responses } = await call;
    const order = sortKey && Items.map((item) => item[sortKey]);
    return copy({
      Item,
      items: inOrder(Items),
      order,
      LastEvaluatedKey,
      batch: Responses?.map?.((each) => each.Error?.Code ?? each.Item ?? null) ?? inOrder(Responses?.payments ?? []),
    });
  } catch (error) {
    const reasons = error.CancellationReasons?.map((reason) => [reason.Code, itemOf(reason)]);
    return { error: error.name, item: itemOf(error), reasons };
  }
}

test('the stand-in responds as DynamoDB Local does to the requests of real schedules', {
  timeout: 600_000,
}, async () => {
  const schedules = await runJob(await bundleSimulation('stand-in'), 'storeCalls', { lastSeed: 100 });
  const seen = new Set();
  for (const inputs of schedules) {
    const local = await startTestDatabase({ endpoint: inject('dynamoDB') });
    // Without a TTL, because the items' times are virtual.
    for (const [name, shape] of Object.entries(SHAPES))
      await ensureTable(local.client, name, { ...shape, timeToLiveAttribute: undefined });
    const standIn = new MemoryDynamoDB(SHAPES);
    for (const input of inputs) {
      const Command = Object.entries(COMMANDS).find(([member]) => input[member])?.[1];
      if (!Command) continue;
      const expected = await outcomeOf(local.documents.send(new Command(copy(input))), input);
      expect(await outcomeOf(standIn.send({ input }), input), JSON.stringify(input)).toEqual(expected);
      seen.add(expected.error ?? Command);
    }
    await local.stop();
  }
  const errors = ['ConditionalCheckFailedException', 'TransactionCanceledException'];
  expect([...seen]).toEqual(
    expect.arrayContaining([...errors, TransactWriteCommand, BatchExecuteStatementCommand, QueryCommand]),
  );
  expect(seen).not.toContain('ValidationException');
});

test('indexes and reads that are not consistent lag behind the table', async () => {
  let nowMs = 0;
  const standIn = Object.assign(new MemoryDynamoDB(SHAPES, () => nowMs), { lagMs: 1000 });
  const [TableName, Key] = ['payments', { pk: 'a', sk: 'b' }];
  const byProvider = {
    IndexName: 'provider',
    KeyConditionExpression: 'providerId = :id',
    ExpressionAttributeValues: { ':id': 'pi_1' },
  };
  const found = () => [
    Boolean(standIn.execute({ TableName, Key, ConsistentRead: true }).Item),
    Boolean(standIn.execute({ TableName, Key }).Item),
    standIn.execute({ TableName, ...byProvider }).Items.length > 0,
  ];
  standIn.execute({ TableName, Item: { ...Key, providerId: 'pi_1' } });
  expect(found()).toEqual([true, false, false]);
  nowMs = 1000;
  expect(found()).toEqual([true, true, true]);
});
