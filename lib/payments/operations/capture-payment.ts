import { faultOfUnit } from '../domain/amounts.js';
import { captureLabels, labelledCapture } from '../domain/labels.js';
import { type Address, isEnding, type Payment } from '../domain/model.js';
import { invalid } from '../domain/provider-objects.js';
import type { CaptureRequest } from '../domain/requests.js';
import { carryOut, type Outcome, type Plan, recorded, rejected, withoutWrites } from './plan.js';
import { finishEnding, planPayment, refresh } from './record-payment.js';
import { type Attempt, checkStillOwner, fetchExisting, isOldKey, type Services } from './services.js';

/** Takes an authorized payment's money. It labels the intent with its operation, so the capture belongs to one key. */
export async function capturePayment(
  services: Services,
  attempt: Attempt,
  address: Address,
  request: CaptureRequest,
): Promise<Plan<Outcome<Payment>>> {
  const stored = await services.table.getPayment(address, services.deadline);
  if (!stored) return withoutWrites({ kind: 'notFound' });
  const amount = request.amount ?? stored.amount;
  const fault = faultOfCapture(stored, request);
  if (fault) return rejected(invalid(fault));

  // Nothing is sent unless the payment is authorized. A delayed send could otherwise capture it after our 400.
  const payment = await upToDate(services, stored);
  if (payment.status !== 'authorized' || !payment.providerId) return outcomeOf(services, payment, attempt, amount);

  await checkStillOwner(attempt);
  const capture = { amount, metadata: captureLabels(payment, attempt.operationId) };
  // An intent is captured only once anyway, and a 500 that the provider has stored must block no retry.
  const key = `${payment.id}-${attempt.operationId}-${attempt.attempt}`;
  const result = await (await services.provider()).capture(payment.providerId, capture, key, services.deadline);
  if (result.kind === 'done') {
    const plan = await planPayment(services, address, result.object, { current: payment, isFresh: true });
    const again = () => capturePayment(services, attempt, address, request);
    return { result: { kind: 'recorded', record: plan.result }, writes: plan.writes, again };
  }
  if (result.kind === 'failed' && result.ran === 'no') {
    attempt.markNoEffect();
    throw result.error;
  }
  const latest = await refresh(services, payment);
  if (latest.status !== 'authorized') return outcomeOf(services, latest, attempt, amount);
  if (result.kind === 'failed') throw result.error;
  return rejected(result.rejection);
}

/** A cancel that has begun comes first. */
async function upToDate(services: Services, stored: Payment): Promise<Payment> {
  if (isEnding(stored)) return (await carryOut(services, await finishEnding(services, stored))).result;
  return stored.status === 'authorized' || stored.status === 'canceled' ? stored : refresh(services, stored);
}

function faultOfCapture({ captureMethod, currency, amount }: Payment, request: CaptureRequest): string | undefined {
  if (captureMethod !== 'manual') return 'This payment needs no capture, because its captureMethod is automatic.';
  if ((request.amount ?? 0) > amount) return `amount: must be at most the ${amount} that was authorized.`;
  return faultOfUnit(request, currency);
}

/** The outcome for a payment that is not waiting to be captured. */
async function outcomeOf(
  services: Services,
  payment: Payment,
  attempt: Attempt,
  amount: number,
): Promise<Plan<Outcome<Payment>>> {
  const { status, amountCaptured, providerId } = payment;
  // Earlier releases neither recorded a capture's label nor sent one.
  const isUnrecorded = !payment.captureId && status === 'succeeded' && providerId;
  const captureId = isUnrecorded
    ? labelledCapture(await fetchExisting(services, 'payment', providerId))
    : payment.captureId;
  const mayBeOld = isOldKey(attempt) && attempt.mayHaveRun && amountCaptured === amount;
  const isOurs = captureId ? captureId === attempt.operationId : mayBeOld;
  if (isOurs && (status === 'succeeded' || status === 'processing')) return recorded(payment);
  const detail =
    status === 'succeeded'
      ? `This payment is already paid. Another request has captured ${amountCaptured} of it.`
      : `This payment cannot be captured, because its status is ${status}.`;
  return rejected(invalid(detail));
}
