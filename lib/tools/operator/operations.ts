import { listedPayment, refundView } from '../../api/index.js';
import { type KeyStatus, keyStatusOfItem } from '../../idempotency/internal.js';
import {
  adoptOldKey,
  createdAtMsOf,
  isUnsettled,
  listUnresolved,
  type MoneyRecord,
  paymentIdOf,
  refundIdOf,
} from '../../payments/index.js';
import { UserError } from '../../shared/user-error.js';
import type { Deployment } from './deployment.js';
import { findRecords, scanItems } from './records.js';

/** A payment or a refund. Only an unfinished key of an earlier release can lack a record. */
export interface MoneyOperation {
  readonly id: string;
  readonly paymentId: string;
  readonly record?: MoneyRecord;
}

const operationOf = (record: MoneyRecord) => ({ id: record.id, paymentId: record.paymentId, record });

/** All whose outcome is not known, in all tenants, oldest first. */
export async function unresolvedOperations(deployment: Deployment): Promise<MoneyOperation[]> {
  const operations = await oldOperations(deployment);
  for await (const record of listUnresolved(deployment.services)) operations.set(record.id, operationOf(record));
  return [...operations.values()]
    .filter(({ record }) => !record || isUnsettled(record))
    .sort((a, b) => createdAtMsOf(a.id) - createdAtMsOf(b.id));
}

/** Only an id that is no longer unresolved costs a scan of the payments. */
export async function findOperation(deployment: Deployment, id: string): Promise<MoneyOperation> {
  const { services } = deployment;
  const unresolved = (await unresolvedOperations(deployment)).find((operation) => operation.id === id);
  const known = unresolved ? unresolved.record : (await findRecords(services, [id]).next()).value;
  // The list comes from an index, which can trail a write.
  const record = known && (await services.table.get(known, services.deadline));
  const operation = record ? operationOf(record) : unresolved;
  if (!operation) throw new UserError(`${id} has no record in this deployment.`);
  return operation;
}

/** What the unfinished keys of earlier releases stand for. A payment gets its record here, if its key says enough. */
async function oldOperations({ services, settings }: Deployment): Promise<Map<string, MoneyOperation>> {
  const table = { database: services.table.database, tableName: settings.keysTable, deadline: services.deadline };
  const items = scanItems(services, {
    TableName: table.tableName,
    FilterExpression: '#state <> :completed AND #format < :format',
    ExpressionAttributeNames: { '#state': 'state', '#format': 'format' },
    ExpressionAttributeValues: { ':completed': 'completed', ':format': 3 },
  });
  const operations = new Map<string, MoneyOperation>();
  for await (const item of items) {
    const key = await keyStatusOfItem(item, table);
    const ids = key?.mayHaveRun && !key.isRunning && idsOf(key);
    if (!ids) continue;
    const record = ids.id === ids.paymentId ? await adoptOldKey(services, key) : undefined;
    operations.set(ids.id, { ...ids, record });
  }
  const missing = [...operations.values()].flatMap(({ id, record }) => (record ? [] : id));
  for await (const record of findRecords(services, missing)) operations.set(record.id, operationOf(record));
  return operations;
}

/** Nothing for a capture, a cancel or a redaction: their payment has a record, which the reconciler keeps true. */
function idsOf({ subject, operationId }: KeyStatus): MoneyOperation | undefined {
  if (subject === 'POST /payments') return { id: paymentIdOf(operationId), paymentId: paymentIdOf(operationId) };
  const paymentId = /^POST \/payments\/(\w+)\/refunds$/.exec(subject)?.[1];
  return paymentId ? { id: refundIdOf(operationId), paymentId } : undefined;
}

/** A record as the API lists it, which is without its client secret. */
export const viewOf = (record: MoneyRecord) => (record.kind === 'payment' ? listedPayment(record) : refundView(record));

export function operationView({ id, paymentId, record }: MoneyOperation) {
  return {
    id,
    paymentId,
    state: record && !isUnsettled(record) ? 'recorded' : 'unknown',
    tenant: record?.tenant ?? null,
    reference: record?.reference ?? null,
    amount: record?.amount ?? null,
    currency: record?.currency ?? null,
    startedAt: new Date(createdAtMsOf(id)).toISOString(),
    record: record ? viewOf(record) : null,
  };
}
