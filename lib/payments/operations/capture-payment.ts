import { faultOfUnit } from '../domain/amounts.js';
import { captureLabels, labelledCapture } from '../domain/labels.js';
import { isEnding, type Payment } from '../domain/model.js';
import { invalid } from '../domain/provider-objects.js';
import type { CaptureRequest } from '../domain/requests.js';
import { carryOut, type Outcome, type Plan, recorded, rejected, withoutWrites } from './plan.js';
import { finishEnding, planPayment, refresh } from './record-payment.js';
import { checkStillOwner, fetchExisting, isOldKey, type KeyedCall } from './services.js';

/** Takes an authorized payment's money. It labels the intent with its operation, so the capture belongs to one key. */
export async function capturePayment(call: KeyedCall, request: CaptureRequest): Promise<Plan<Outcome<Payment>>> {
  const { attempt, address } = call;
  const stored = await call.table.getPayment(address, call.deadline);
  if (!stored) return withoutWrites({ kind: 'notFound' });
  const amount = request.amount ?? stored.amount;
  const fault = faultOfCapture(stored, request);
  if (fault) return rejected(invalid(fault));

  // Nothing is sent unless the payment is authorized. A delayed send could otherwise capture it after our 400.
  const payment = await upToDate(call, stored);
  if (payment.status !== 'authorized' || !payment.providerId) return outcomeOf(call, payment, amount);

  await checkStillOwner(attempt);
  const capture = { amount, metadata: captureLabels(payment, attempt.operationId) };
  // An intent is captured only once anyway, and a 500 that the provider has stored must block no retry.
  const key = `${payment.id}-${attempt.operationId}-${attempt.attempt}`;
  const result = await (await call.provider()).capture(payment.providerId, capture, key, call.deadline);
  if (result.kind === 'done') {
    const plan = await planPayment(call, payment, result.object, 'fresh');
    const again = () => capturePayment(call, request);
    return { result: { kind: 'recorded', record: plan.result }, writes: plan.writes, again };
  }
  if (result.kind === 'failed' && result.ran === 'no') {
    attempt.markNoEffect();
    throw result.error;
  }
  const latest = await refresh(call, payment);
  if (latest.status !== 'authorized') return outcomeOf(call, latest, amount);
  if (result.kind === 'failed') throw result.error;
  return rejected(result.rejection);
}

/** A cancel that has begun comes first. */
async function upToDate(call: KeyedCall, stored: Payment): Promise<Payment> {
  if (isEnding(stored)) return (await carryOut(call, await finishEnding(call, stored))).result;
  return stored.status === 'authorized' || stored.status === 'canceled' ? stored : refresh(call, stored);
}

function faultOfCapture({ captureMethod, currency, amount }: Payment, request: CaptureRequest): string | undefined {
  if (captureMethod !== 'manual') return 'This payment needs no capture, because its captureMethod is automatic.';
  if ((request.amount ?? 0) > amount) return `amount: must be at most the ${amount} that was authorized.`;
  return faultOfUnit(request, currency);
}

/** The outcome for a payment that is not waiting to be captured. */
async function outcomeOf(call: KeyedCall, payment: Payment, amount: number): Promise<Plan<Outcome<Payment>>> {
  const { attempt } = call;
  const { status, amountCaptured, providerId } = payment;
  // Earlier releases neither recorded a capture's label nor sent one.
  const isUnrecorded = !payment.captureId && status === 'succeeded' && providerId;
  const captureId = isUnrecorded
    ? labelledCapture(await fetchExisting(call, 'payment', providerId))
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
