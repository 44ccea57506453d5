import { type Address, isFinal, type Payment } from '../domain/model.js';
import { invalid } from '../domain/provider-objects.js';
import { adoptOldPayment, findOldIntent } from './earlier-releases.js';
import { type Outcome, type Plan, withoutWrites } from './plan.js';
import { finishEnding, markEnding } from './record-payment.js';
import type { Services } from './services.js';

/** Makes sure that a payment can never take money, whatever is still on its way to the provider. */
export async function cancelPayment(services: Services, address: Address): Promise<Plan<Outcome<Payment>>> {
  let payment =
    (await services.table.getPayment(address, services.deadline)) ?? (await adoptOldPayment(services, address));
  if (!payment) return withoutWrites({ kind: 'notFound' });
  while (!isFinal(payment) && payment.ending !== 'canceled') {
    payment = await (payment.oldSend
      ? findOldIntent(services, payment, payment.oldSend)
      : markEnding(services, payment, null));
  }
  const { result, writes } = isFinal(payment) ? withoutWrites(payment) : await finishEnding(services, payment);
  return { result: outcomeOf(result), writes, again: () => cancelPayment(services, address) };
}

function outcomeOf(record: Payment): Outcome<Payment> {
  if (record.status === 'canceled') return { kind: 'recorded', record };
  const detail = `It is too late to cancel this payment: its status is ${record.status}. Only a refund can give its money back.`;
  return { kind: 'rejected', rejection: invalid(detail) };
}
