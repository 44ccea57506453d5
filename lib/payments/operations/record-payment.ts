import { randomUUID } from 'node:crypto';
import type { Write } from '../../shared/database.js';
import { type Change, changeOf, isUpToDate, paymentChange, statusChange } from '../domain/changes.js';
import { type Address, type Decline, isClosed, isEnding, isFinal, isLive, type Payment } from '../domain/model.js';
import type { ProviderPayment } from '../domain/provider-objects.js';
import { ProviderError } from '../providers/provider.js';
import { carryOut, type Plan, type Planned, tryWrites, withoutWrites } from './plan.js';
import { fetchExisting, type Services } from './services.js';

/** Whether the intent is waiting for a confirm: its first one, or another after a decline. */
export const hasTakenNothing = ({ status, isUnconfirmed }: ProviderPayment): boolean =>
  status === 'failed' || Boolean(isUnconfirmed);

const canTakeMoney = (intent: ProviderPayment): boolean => intent.status !== 'canceled' && !hasTakenNothing(intent);

/**
 * The one way in which an intent reaches its record: for requests, webhooks and the reconciler alike. It is `fresh` if
 * it was fetched after `current` was read.
 */
export async function planPayment(
  services: Services,
  current: Payment,
  seen: ProviderPayment,
  age?: 'fresh',
): Promise<Plan<Payment>> {
  // Only the stored intent changes the record. Where none is stored, a spare one cannot take money.
  if (current.providerId ? current.providerId !== seen.providerId : !canTakeMoney(seen)) {
    if (canTakeMoney(seen)) await reportDuplicate(services, current, seen.providerId);
    return withoutWrites(current);
  }
  // What we saw may be older than the record. A final state cannot be, nor can one fetched after reading the record.
  const mayBeStale = age !== 'fresh' && !isFinal(seen) && hasNews(current, seen);
  const latest = mayBeStale ? await fetchExisting(services, 'payment', seen.providerId) : seen;
  if (!hasNews(current, latest)) return withoutWrites(current);

  const again = async () => planPayment(services, await reread(services, current), seen);
  // A confirm that was in doubt may still arrive, so only a canceled intent may free the reference.
  if (latest.status === 'failed' && isLive(current) && !current.confirmable) {
    const marked = await markEnding(services, current, latest.decline);
    return isEnding(marked) ? finishEnding(services, marked) : again();
  }
  // The provider has broken its word.
  if (isClosed(current) && latest.status === 'succeeded') await reportDuplicate(services, current, latest.providerId);
  return { ...(await planChange(services, paymentChange(current, latest))), again };
}

function hasNews(current: Payment, seen: ProviderPayment): boolean {
  // Our cancel may void any state that is not final.
  if (isEnding(current)) return isFinal(seen);
  // The request that confirms deals with a decline, and the reconciler does if that request is gone.
  if (current.status === 'unresolved') return !hasTakenNothing(seen);
  return !isUpToDate(current, seen);
}

/** Reads the payment's intent, and records its state. */
export async function refresh(services: Services, current: Payment): Promise<Payment> {
  if (current.status === 'succeeded' || !current.providerId) return current;
  return recordIntent(services, current, await fetchExisting(services, 'payment', current.providerId));
}

/** Records an intent that was fetched after `current` was read. */
export const recordIntent = async (services: Services, current: Payment, seen: ProviderPayment): Promise<Payment> =>
  (await carryOut(services, await planPayment(services, current, seen, 'fresh'))).result;

/**
 * The first half of giving up. The mark fails every write that was planned before it, so no request responds with a
 * state that the cancel then voids. It also saves the decline, which the cancel clears at the provider.
 */
export function markEnding(services: Services, payment: Payment, decline: Decline | null): Promise<Payment> {
  return save(services, changeOf(payment, decline ? { ending: 'failed', decline } : { ending: 'canceled' }));
}

/** The second half: cancels the intent and records what it then is. Success wins. Rejects while that is unknown. */
export async function finishEnding(services: Services, marked: Payment): Promise<Plan<Payment>> {
  const { providerId, ending = 'canceled', decline } = marked;
  const change = providerId
    ? paymentChange(marked, await cancelIntent(services, marked.id, providerId))
    : statusChange(marked, ending, { decline: ending === 'failed' ? decline : null });
  async function again(): Promise<Plan<Payment>> {
    const current = await reread(services, marked);
    return isEnding(current) ? finishEnding(services, current) : withoutWrites(current);
  }
  return { ...(await planChange(services, change)), again };
}

async function cancelIntent(services: Services, paymentId: string, providerId: string): Promise<ProviderPayment> {
  // An intent is canceled only once anyway, and a 500 that the provider has stored must block no later try.
  const key = `${paymentId}-cancel-${randomUUID()}`;
  const result = await (await services.provider()).cancel(providerId, key, services.deadline);
  if (result.kind === 'done') return result.object;
  if (result.kind === 'failed' && result.ran === 'no') throw result.error;
  const intent = await fetchExisting(services, 'payment', providerId);
  const isWithBank = result.kind === 'rejected' && intent.status === 'processing' && !intent.isUnconfirmed;
  if (isFinal(intent) || isWithBank) return intent;
  if (result.kind === 'failed') throw result.error;
  throw new ProviderError('indeterminate', `${providerId} is not canceled yet.`);
}

/** A change's writes. A payment takes its reference, and frees it, in the transaction that makes it live or ends it. */
export async function planChange(services: Services, change: Change<Payment>): Promise<Planned<Payment>> {
  const { table, references } = services;
  const { record, previous } = change;
  const { tenant, paymentId, reference, providerId, status } = record;
  const withWrites = (...more: Write[]) => ({ result: record, writes: [...table.writesOf(change), ...more] });
  if (!reference || (previous?.reference && isLive(previous) === isLive(record))) return withWrites();
  if (status === 'unresolved') return withWrites(references.claim(record, reference));

  const holderId = previous?.status === 'unresolved' ? paymentId : await references.holderOf(tenant, reference);
  const pointer = references.pointer(record, reference);
  if (!isLive(record)) {
    return holderId === paymentId ? withWrites(pointer, references.release(record, reference)) : withWrites(pointer);
  }
  if (!holderId || holderId === paymentId) return withWrites(references.claim(record, reference));

  // It takes money after its order has moved on. Or our news is old, and then these writes will fail.
  const stored = await table.getPayment(record, services.deadline);
  if (providerId && stored?.revision === previous?.revision) await reportDuplicate(services, record, providerId);
  return withWrites(pointer);
}

/** Makes a change to a stored payment. Gives the record as it is now, which is another's change if that came first. */
export async function save(services: Services, change: Change<Payment>): Promise<Payment> {
  const { result, writes } = await planChange(services, change);
  return (await tryWrites(services, writes)) ? result : reread(services, result);
}

export async function reread({ table, deadline }: Services, address: Address): Promise<Payment> {
  const payment = await table.getPayment(address, deadline);
  if (!payment) throw new Error(`The record of ${address.paymentId} has been deleted.`);
  return payment;
}

/** Raises the alarm for a charge that should not exist. It names the order's present payment, if there is an order. */
async function reportDuplicate(services: Services, payment: Payment, duplicateProviderId: string): Promise<void> {
  const { tenant, reference } = payment;
  const id = (reference && (await services.references.holderOf(tenant, reference))) || payment.id;
  const first = await services.table.getPayment({ tenant, paymentId: id }, services.deadline);
  services.onDuplicate(first ?? { id, providerId: null }, duplicateProviderId);
}
