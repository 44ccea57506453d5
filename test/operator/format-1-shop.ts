import { BatchWriteCommand } from '@aws-sdk/lib-dynamodb';
import shop from '../format/format-1-shop.json' with { type: 'json' };

export const PAYMENTS = 'idempotent-payments-payments';
export { shop };

async function writeAll({ documents }, table, requests) {
  for (let start = 0; start < requests.length; start += 25) {
    await documents.send(new BatchWriteCommand({ RequestItems: { [table]: requests.slice(start, start + 25) } }));
  }
}

export const putAll = (database, table, items) =>
  writeAll(
    database,
    table,
    items.map((Item) => ({ PutRequest: { Item } })),
  );

/** Puts back what release 0.1.0 stored with eight shards, in our tables and at Stripe, before any migration. */
export async function restoreShop({ database, ledger }) {
  const deletes = (await database.items(PAYMENTS)).map(({ pk, sk }) => ({ DeleteRequest: { Key: { pk, sk } } }));
  await writeAll(database, PAYMENTS, deletes);
  await putAll(database, PAYMENTS, shop.payments);
  // They have expired by the time that this runs.
  const expiresAtMs = Date.now() + 86400_000;
  const keys = shop.keys.map((key) => ({ ...key, expiresAtMs, expiresAt: Math.ceil(expiresAtMs / 1000) }));
  await putAll(database, 'idempotent-payments-keys', keys);
  if (ledger.intents.length > 0) return;
  // The model numbers its objects, so the same order gives them the same ids.
  for (const { id, created, ...intent } of shop.stripe.intents) ledger.addIntent(intent, created * 1000);
  for (const refund of shop.stripe.refunds) {
    ledger.addRefund(ledger.byId.get(refund.payment_intent), refund, refund.created * 1000);
  }
}
