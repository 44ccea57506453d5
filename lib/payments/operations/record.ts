import { disputeChange, hasDispute, newPayment, paymentChange } from '../domain/changes.js';
import { labelledAddress, labelledDeployment } from '../domain/labels.js';
import { type Address, createdAtMsOf, type Metadata, type Payment } from '../domain/model.js';
import type { Kind, ProviderDispute, ProviderObject, ProviderPayment } from '../domain/provider-objects.js';
import { carryOut, type Plan, withoutWrites } from './plan.js';
import { planChange, planPayment, refresh, reread } from './record-payment.js';
import { planRefund, rereadRefunded } from './record-refund.js';
import { fetchExisting, type Services } from './services.js';

export type Recorded = 'changed' | 'unchanged' | 'foreign';

/** Brings our record of a provider's object up to date, outside any request. Order and repeats do not matter. */
export async function recordObject(services: Services, object: ProviderObject): Promise<Recorded> {
  const payment = await paymentOf(services, object);
  if (!payment) return 'foreign';
  const { writes } = await carryOut(services, await planObject(services, payment, object));
  return writes.length > 0 ? 'changed' : 'unchanged';
}

/** Fetches one object and records it. */
export async function syncFromProvider(services: Services, kind: Kind, providerId: string): Promise<Recorded> {
  const object = await (await services.provider()).get(kind, providerId, services.deadline);
  return object ? recordObject(services, object) : 'foreign';
}

/** The provider index knows every stored intent, whatever has become of its labels. */
async function paymentOf(services: Services, object: ProviderObject): Promise<Address | undefined> {
  const labelled = object.kind === 'payment' && (await hasOwnLabel(services, object)) && labelledAddress(object);
  const providerId = object.kind === 'payment' ? object.providerId : object.paymentProviderId;
  return labelled || (providerId ? services.table.findByProviderId(providerId, services.deadline) : undefined);
}

async function planObject(services: Services, payment: Address, object: ProviderObject): Promise<Plan<unknown>> {
  switch (object.kind) {
    case 'payment':
      return planIntent(services, payment, object);
    case 'refund':
      return planRefund(services, await rereadRefunded(services, payment), object);
    case 'dispute':
      return planDispute(services, payment, object);
  }
}

/** Our intent has no record if it is a spare one, if an earlier release made it, or if the table was restored. */
async function planIntent(services: Services, address: Address, seen: ProviderPayment): Promise<Plan<unknown>> {
  const current = await services.table.getPayment(address, services.deadline);
  if (current) return planPayment(services, current, seen);
  if (seen.isUnconfirmed || seen.status === 'canceled') return withoutWrites(undefined);
  const { amount, currency, captureMethod, livemode } = seen;
  const blank = newPayment(address, { amount, currency, captureMethod, reference: null }, livemode);
  const movedAtMs = seen.movedAtMs ?? Math.max(seen.createdAtMs, createdAtMsOf(address.id));
  const plan = await planChange(services, paymentChange(blank, { ...seen, movedAtMs }));
  return { ...plan, again: () => planIntent(services, address, seen) };
}

async function planDispute(services: Services, address: Address, seen: ProviderDispute): Promise<Plan<Payment>> {
  // Only a payment that succeeded has disputes, so any other status may be out of date.
  const current = await refresh(services, await reread(services, address));
  // No status of a dispute is final, since even a lost one can be appealed.
  const mayBeStale = !hasDispute(current, seen) && current.disputes.some(({ id }) => id === seen.providerId);
  const latest = mayBeStale ? await fetchExisting(services, 'dispute', seen.providerId) : seen;
  if (hasDispute(current, latest)) return withoutWrites(current);
  const plan = await planChange(services, disputeChange(current, latest));
  return { ...plan, again: () => planDispute(services, address, seen) };
}

export async function hasOwnLabel(services: Services, object: { readonly metadata: Metadata }): Promise<boolean> {
  const deploymentId = labelledDeployment(object);
  return deploymentId !== undefined && services.deployment.owns(deploymentId, services.deadline);
}
