import { GetCommand } from '@aws-sdk/lib-dynamodb';

export const ENCRYPTION_KEY = 'k'.repeat(43);

export const dynamoDBIncrement = (pk, TableName = 'things') => ({
  Update: { TableName, Key: { pk }, UpdateExpression: 'ADD n :one', ExpressionAttributeValues: { ':one': 1 } },
});

/** For the store suite: counters in the table `things`. */
export const dynamoDBSamples = (documents) => ({
  increment: (counter) => dynamoDBIncrement(counter),
  failing: () => ({
    ConditionCheck: { TableName: 'things', Key: { pk: 'absent' }, ConditionExpression: 'attribute_exists(pk)' },
  }),
  invalid: () => dynamoDBIncrement('any', 'no-such-table'),
  count: async (pk) =>
    (await documents().send(new GetCommand({ TableName: 'things', Key: { pk }, ConsistentRead: true }))).Item?.n ?? 0,
});

export const COUNTERS_TABLE = 'CREATE TABLE counters (id text PRIMARY KEY, n integer NOT NULL CHECK (n > 0))';

export const sqlIncrement = (counter) => ({
  text: 'INSERT INTO counters VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET n = counters.n + 1',
  values: [counter],
});

/** For the store suite: counters in the table `counters`. */
export const sqlSamples = (pool) => ({
  increment: sqlIncrement,
  incrementWith: (client, counter) => client.query(sqlIncrement(counter)),
  failing: () => ({ text: "UPDATE counters SET n = 1 WHERE id = 'absent'" }),
  invalid: () => ({ text: 'DELETE FROM no_such_table' }),
  count: async (id) => (await pool().query('SELECT n FROM counters WHERE id = $1', [id])).rows[0]?.n ?? 0,
});
