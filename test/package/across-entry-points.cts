// Compiled as CommonJS, and copied to an .mts file to be compiled as ESM.
import assert from 'node:assert/strict';
import { dynamoDBStore, PermanentStoreError } from 'idempotent-payments';
import { withIdempotency } from 'idempotent-payments/fetch';
import { startTestDatabase } from 'idempotent-payments/testing';

async function main() {
  const database = await startTestDatabase({ endpoint: process.env.DYNAMODB_URL });
  database.useEnvironment();
  let runs = 0;
  const handler = async () => Response.json({ run: ++runs }, { status: 201 });
  const request = (key: string) =>
    new Request('http://localhost/', { method: 'POST', headers: { 'Idempotency-Key': key } });
  const storeOf = (tableName: string) => dynamoDBStore({ client: database.client, tableName });

  // From CommonJS, `import()` gives the other build's copy of the adapter, as in an app that mixes the two.
  const imported: unknown = Reflect.get(await import('idempotent-payments/fetch'), 'withIdempotency');
  for (const wrap of [withIdempotency, imported as typeof withIdempotency]) {
    for (const store of [storeOf(database.tableName), undefined]) {
      const response = await wrap(handler, { name: 'test', tenant: 'global', store })(request('key'));
      assert.deepEqual(await response.json(), { run: 1 });
    }
    const broken = wrap(handler, { name: 'test', tenant: 'global', store: storeOf('no-such-table') });
    await assert.rejects(broken(request('other')), PermanentStoreError);
  }

  await database.stop();
  console.log('done');
}
main();
