import { type Change, changeOf, isUpToDate, newRefund, refundChange } from '../domain/changes.js';
import { labelledAddress, labelledId, labelledReference, withoutLabels } from '../domain/labels.js';
import { type Address, isFinal, outsideRefundId, type Payment, type Refund, refundedTotal } from '../domain/model.js';
import type { ProviderRefund } from '../domain/provider-objects.js';
import { listAll } from '../providers/provider.js';
import { carryOut, type Plan, withoutWrites } from './plan.js';
import { refresh } from './record-payment.js';
import { fetchExisting, type Services } from './services.js';

const MAX_TORN_READS = 3;

/** A payment with all of its refunds. A refund's write includes the payment, and so is conditional on them all. */
export interface Refunded {
  readonly payment: Payment;
  readonly refunds: readonly Refund[];
}

export const refundIn = ({ refunds }: Refunded, { id }: Address): Refund | undefined =>
  refunds.find((refund) => refund.id === id);

const totalsOf = (refunds: readonly Refund[]) => ({
  amountRefunded: refundedTotal(refunds),
  unresolvedRefunds: refunds.filter(({ status }) => status === 'unresolved').length,
});

/** A query can see half of a transaction: new totals without their refund. A decision made from that would be wrong. */
export async function readRefunded({ table, deadline }: Services, address: Address): Promise<Refunded | undefined> {
  for (let round = 0; ; round++) {
    const { payment, refunds } = await table.getWithRefunds(address, deadline);
    if (!payment) return undefined;
    const { amountRefunded, unresolvedRefunds } = totalsOf(refunds);
    const addsUp = payment.amountRefunded === amountRefunded && payment.unresolvedRefunds === unresolvedRefunds;
    if (addsUp || round === MAX_TORN_READS) return { payment, refunds };
    await deadline.backOff(round + 2);
  }
}

export async function rereadRefunded(services: Services, address: Address): Promise<Refunded> {
  const known = await readRefunded(services, address);
  if (!known) throw new Error(`The record of ${address.paymentId} has been deleted.`);
  return known;
}

/** The writes of changes to refunds, with their payment's new totals. */
export function planRefundChanges({ table }: Services, before: Refunded, changes: readonly Change<Refund>[]) {
  const others = before.refunds.filter(({ id }) => !changes.some(({ record }) => record.id === id));
  const totals = totalsOf([...others, ...changes.map(({ record }) => record)]);
  const { amountRefunded } = totals;
  const event = amountRefunded === before.payment.amountRefunded ? undefined : 'payment.updated';
  const ofPayment = changeOf(before.payment, totals, event);
  const { amountCaptured } = before.payment;
  const ofRefunds = changes.map((each) => ({ ...each, record: { ...each.record, amountCaptured, amountRefunded } }));
  const result: Refunded = {
    payment: ofPayment.record,
    refunds: [...others, ...ofRefunds.map(({ record }) => record)],
  };
  return { result, writes: [...ofRefunds, ofPayment].flatMap((change) => table.writesOf(change)) };
}

/** The one way in which a provider's refund reaches our table. */
export async function planRefund(services: Services, before: Refunded, seen: ProviderRefund): Promise<Plan<Refunded>> {
  const { payment, refunds } = before;
  const again = async () => planRefund(services, await rereadRefunded(services, payment), seen);
  // Only a payment that succeeded has refunds, so any other status may be out of date.
  if ((await refresh(services, payment)) !== payment) return again();
  if (isRelease(seen, payment)) return withoutWrites(before);

  const from = recordFor(services, before, seen);
  // What we saw may be older than the record. A final state cannot be, nor can one fetched after reading the record.
  const mayBeStale = from.providerId && !isFinal(seen) && !isUpToDate(from, seen);
  const latest = mayBeStale ? await fetchExisting(services, 'refund', seen.providerId) : seen;
  if (isUpToDate(from, latest)) return withoutWrites(before);
  const others = refunds.filter((refund) => refund !== from);
  const excess = refundedTotal([latest, ...others]) - payment.amountCaptured;
  const failures = await unreportedFailures(services, others, excess);
  return { ...planRefundChanges(services, before, [refundChange(from, latest), ...failures]), again };
}

/** The provider may list the part of an authorization that was not captured as a refund. No money moved for it. */
const isRelease = (seen: ProviderRefund, { status, amount, amountCaptured }: Payment): boolean =>
  status !== 'succeeded' ||
  (Boolean(seen.movedNoMoney) && !labelledId(seen) && seen.amount === amount - amountCaptured);

function recordFor(services: Services, before: Refunded, seen: ProviderRefund): Refund {
  // First by the provider's id, because a refund whose labels were cleared would otherwise count twice.
  const known = before.refunds.find(({ providerId }) => providerId === seen.providerId);
  if (known) return known;
  const labelled = labelledAddress(seen);
  const address = labelled?.paymentId === before.payment.id ? labelled : undefined;
  const named = address && refundIn(before, address);
  if (named?.status === 'unresolved') return named;

  // Its request was settled without it, by another refund or by an operator. Money that moved is recorded all the same.
  if (named && !isFinal(seen)) services.onDuplicate(named, seen.providerId);
  const isAsLabelled = address && !named;
  const id = isAsLabelled ? address.id : outsideRefundId(seen.providerId, seen.createdAtMs);
  const reference = isAsLabelled ? labelledReference(seen) : null;
  return newRefund(before.payment, id, { amount: seen.amount, reference, metadata: withoutLabels(seen.metadata) });
}

/** The provider never refunds too much. So if the sum is too high, a refund has failed and we have not been told. */
async function unreportedFailures(services: Services, suspects: readonly Refund[], excess: number) {
  const failures: Change<Refund>[] = [];
  for (const suspect of suspects) {
    if (excess <= failures.reduce((sum, { record }) => sum + record.amount, 0)) break;
    const now =
      suspect.providerId && !isFinal(suspect) && (await fetchExisting(services, 'refund', suspect.providerId));
    if (now && isFinal(now)) failures.push(refundChange(suspect, now));
  }
  return failures;
}

/** Records all of a payment's refunds as the provider lists them. Ours are matched by their labels. */
export async function recordRefundsOf(services: Services, address: Address): Promise<Refunded> {
  let known = await rereadRefunded(services, address);
  const { providerId: paymentProviderId } = known.payment;
  if (!paymentProviderId) return known;
  const provider = await services.provider();
  for await (const seen of listAll(provider, { kind: 'refund', paymentProviderId }, services.deadline)) {
    known = (await carryOut(services, await planRefund(services, known, seen))).result;
  }
  return known;
}

/** Ends a refund that the provider has not made and will not make, which frees its reference and its amount. */
export function planNotMade(services: Services, before: Refunded, address: Address, reason: string): Plan<Refunded> {
  const again = async () => planNotMade(services, await rereadRefunded(services, address), address, reason);
  const refund = refundIn(before, address);
  if (refund?.status !== 'unresolved') return withoutWrites(before);
  const fields = { status: 'failed', failureReason: reason, send: undefined, spentKeys: undefined } as const;
  return { ...planRefundChanges(services, before, [changeOf<Refund>(refund, fields, 'refund.failed')]), again };
}
