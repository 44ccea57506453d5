import { type Address, isEnding, isLive, type Payment } from '../domain/model.js';
import { isProviderError } from '../providers/provider.js';
import { adoptOldPayment, findOldIntent, withOldReference } from './earlier-releases.js';
import { carryOut, tryWrites } from './plan.js';
import { finishEnding, hasTakenNothing, markEnding, recordIntent } from './record-payment.js';
import { fetchExisting, type Services } from './services.js';

/** Ends a payment that its caller has left, and never confirms it. Rejects while the provider cannot say. */
export async function settleIfAbandoned(services: Services, payment: Payment): Promise<Payment> {
  if (isEnding(payment)) return (await carryOut(services, await finishEnding(services, payment))).result;
  const isAbandoned = payment.status === 'unresolved' && Date.now() >= (payment.abandonedAtMs ?? 0);
  return isAbandoned ? settleIfAbandoned(services, await recordOrMark(services, payment)) : payment;
}

/** The same for the payment's own key, which need not wait for anyone. */
export async function settleNow(services: Services, payment: Payment): Promise<Payment> {
  const settled = await settleIfAbandoned(services, { ...payment, abandonedAtMs: undefined });
  return settled.status === 'unresolved' ? settleNow(services, settled) : settled;
}

async function recordOrMark(services: Services, current: Payment): Promise<Payment> {
  if (current.oldSend) return findOldIntent(services, current, current.oldSend);
  if (!current.providerId) return markEnding(services, current, null);
  const intent = await fetchExisting(services, 'payment', current.providerId);
  // Nobody was given the client secret, so nobody can finish an action either.
  if (hasTakenNothing(intent) || intent.status === 'requires_action') {
    return markEnding(services, current, intent.isUnconfirmed ? null : intent.decline);
  }
  return recordIntent(services, current, intent);
}

/** The id of the other payment that holds the reference. One that was abandoned is settled first. */
export async function liveHolderOf(services: Services, own: Address, reference: string | null) {
  const { table, references, deadline } = services;
  const claim = reference ? await references.claimOf(own.tenant, reference) : undefined;
  if (!reference || !claim?.paymentId || claim.paymentId === own.id) return undefined;
  const address = { tenant: own.tenant, paymentId: claim.paymentId, id: claim.paymentId };
  const stored = (await table.getPayment(address, deadline)) ?? (await adoptOldPayment(services, address, claim));
  if (!stored) return address.id;
  try {
    const holder = await settleIfAbandoned(services, await withOldReference(services, stored, reference));
    if (isLive(holder)) return address.id;
  } catch (error) {
    // While the provider cannot say what the holder did, the holder may have taken money.
    if (isProviderError(error)) return address.id;
    throw error;
  }
  // A record of the first release ended without freeing its claim.
  if (!isLive(stored)) await tryWrites(services, [references.release(address, reference)]);
  return undefined;
}
