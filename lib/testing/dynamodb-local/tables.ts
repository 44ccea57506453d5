import { setTimeout as sleep } from 'node:timers/promises';
import * as dynamodb from '@aws-sdk/client-dynamodb';
import type { IndexShape, TableShape } from '../../shared/table-shape.js';

type Keys = Pick<TableShape, 'partitionKey' | 'sortKey'>;

const POLL_INTERVAL_MS = 100;
const INDEX_TIMEOUT_MS = 15 * 60_000;

/** Creates the table, or adds the indexes that it lacks, and waits until all of it can be used. */
export async function ensureTable(client: dynamodb.DynamoDBClient, TableName: string, shape: TableShape) {
  const { indexes = [], timeToLiveAttribute: AttributeName } = shape;
  const command = new dynamodb.CreateTableCommand({
    TableName,
    BillingMode: 'PAY_PER_REQUEST',
    KeySchema: keySchemaOf(shape),
    AttributeDefinitions: attributesOf([shape, ...indexes]),
    GlobalSecondaryIndexes: shape.indexes?.map(definitionOf),
    StreamSpecification: shape.hasStream ? { StreamEnabled: true, StreamViewType: 'NEW_IMAGE' } : undefined,
  });
  await client.send(command).catch((error) => {
    if (error.name !== 'ResourceInUseException') throw error;
  });
  await dynamodb.waitUntilTableExists({ client, maxWaitTime: 60, minDelay: 1 }, { TableName });
  // DynamoDB builds one index of a table at a time.
  for (const index of indexes) await ensureIndex(client, TableName, index);
  if (!AttributeName) return;
  const expiry = { TableName, TimeToLiveSpecification: { Enabled: true, AttributeName } };
  await client.send(new dynamodb.UpdateTimeToLiveCommand(expiry)).catch(async (error) => {
    // Turning it on twice is an error.
    const { TimeToLiveDescription } = await client.send(new dynamodb.DescribeTimeToLiveCommand({ TableName }));
    if (TimeToLiveDescription?.AttributeName !== AttributeName) throw error;
  });
}

async function ensureIndex(client: dynamodb.DynamoDBClient, TableName: string, index: IndexShape): Promise<void> {
  async function readStatus() {
    const { Table } = await client.send(new dynamodb.DescribeTableCommand({ TableName }));
    return Table?.GlobalSecondaryIndexes?.find(({ IndexName }) => IndexName === index.name)?.IndexStatus;
  }

  const command = new dynamodb.UpdateTableCommand({
    TableName,
    AttributeDefinitions: attributesOf([index]),
    GlobalSecondaryIndexUpdates: [{ Create: definitionOf(index) }],
  });
  for (const givesUpAtMs = Date.now() + INDEX_TIMEOUT_MS; Date.now() < givesUpAtMs; await sleep(POLL_INTERVAL_MS)) {
    const status = await readStatus();
    if (status === 'ACTIVE') return;
    if (status) continue;
    await client.send(command).catch(async (error) => {
      // Another process on the same table may have added the index first.
      if (!(await readStatus())) throw error;
    });
  }
  throw new Error(`The index "${index.name}" of ${TableName} is still being built.`);
}

function definitionOf(index: IndexShape): dynamodb.GlobalSecondaryIndex {
  return {
    IndexName: index.name,
    KeySchema: keySchemaOf(index),
    Projection: { ProjectionType: index.isKeysOnly ? 'KEYS_ONLY' : 'ALL' },
  };
}

function attributesOf(keys: readonly Keys[]) {
  const names = new Set(keys.flatMap(keySchemaOf).map((key) => key.AttributeName));
  return [...names].map((name) => ({ AttributeName: name, AttributeType: 'S' as const }));
}

function keySchemaOf({ partitionKey, sortKey }: Keys): dynamodb.KeySchemaElement[] {
  const partition = { AttributeName: partitionKey, KeyType: 'HASH' } as const;
  return sortKey ? [partition, { AttributeName: sortKey, KeyType: 'RANGE' }] : [partition];
}
