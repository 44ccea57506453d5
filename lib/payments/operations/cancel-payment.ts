import { type Address, isFinal, type Payment } from '../domain/model.js';
import { invalid } from '../domain/provider-objects.js';
import { ProviderError } from '../providers/provider.js';
import { adoptOldPayment, findOldIntent } from './earlier-releases.js';
import { type Outcome, type Plan, withoutWrites } from './plan.js';
import { finishEnding, markEnding } from './record-payment.js';
import type { Services } from './services.js';

type CancelPlan = Plan<Outcome<Payment>>;

/**
 * Makes sure that a payment can never take money, whatever is still on its way to the provider. `isInDoubt` says that
 * an earlier attempt's cancel may be on its way too.
 */
export async function cancelPayment(services: Services, address: Address, isInDoubt = false): Promise<CancelPlan> {
  const stored = await services.table.getPayment(address, services.deadline);
  let payment = stored ?? (await adoptOldPayment(services, address));
  if (!payment) return withoutWrites({ kind: 'notFound' });
  while (!isFinal(payment) && payment.ending !== 'canceled') {
    payment = await (payment.oldSend
      ? findOldIntent(services, payment, payment.oldSend)
      : markEnding(services, payment, null));
  }
  const { result, writes } = isFinal(payment) ? withoutWrites(payment) : await finishEnding(services, payment);
  // The bank may yet authorize it, and that earlier cancel would then void it after our "too late".
  if (isInDoubt && result.status === 'processing' && result.captureMethod === 'manual') {
    throw new ProviderError('indeterminate', `${result.id} is with its bank, and may still be canceled.`);
  }
  return { result: outcomeOf(result), writes, again: () => cancelPayment(services, address, isInDoubt) };
}

function outcomeOf(record: Payment): Outcome<Payment> {
  if (record.status === 'canceled') return { kind: 'recorded', record };
  const detail = `It is too late to cancel this payment: its status is ${record.status}. Only a refund can give its money back.`;
  return { kind: 'rejected', rejection: invalid(detail) };
}
