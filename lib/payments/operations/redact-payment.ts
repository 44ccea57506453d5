import { changeOf } from '../domain/changes.js';
import { type Address, NO_PERSONAL_DATA, type Payment } from '../domain/model.js';
import { pointerKeyOf } from '../store/items.js';
import { type Outcome, type Plan, recorded, tryWrites, withoutWrites } from './plan.js';
import { readRefunded } from './record-refund.js';
import type { Services } from './services.js';

/** Removes the personal data of a payment and its refunds, and marks the record so that none is copied again. */
export async function redactPayment(services: Services, address: Address): Promise<Plan<Outcome<Payment>>> {
  const { table } = services;
  const again = () => redactPayment(services, address);
  const known = await readRefunded(services, address);
  if (!known) return withoutWrites({ kind: 'notFound' });
  const { payment, refunds } = known;
  if (payment.isRedacted) return recorded(payment);
  // One at a time, because a transaction takes only 100. A refund that is added meanwhile fails the payment's write.
  for (const refund of refunds.filter(({ metadata }) => Object.keys(metadata).length > 0)) {
    if (!(await tryWrites(services, table.writesOf(changeOf(refund, { metadata: {} }))))) return again();
  }
  const event = payment.status === 'unresolved' ? undefined : 'payment.updated';
  const change = changeOf(payment, { ...NO_PERSONAL_DATA, isRedacted: true }, event);
  const writes = table.writesOf(change);
  if (payment.customer) {
    writes.push({ Delete: { TableName: table.tableName, Key: pointerKeyOf(payment, 'customer', payment.customer) } });
  }
  return { result: { kind: 'recorded', record: change.record }, writes, again };
}
