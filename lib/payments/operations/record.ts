import { disputeChange, hasDispute, newPayment, paymentChange } from '../domain/changes.js';
import { LABEL_PREFIX, labelledAddress, labelledDeployment } from '../domain/labels.js';
import {
  type Address,
  createdAtMsOf,
  type Metadata,
  outsideRefundId,
  type Payment,
  paymentAddress,
} from '../domain/model.js';
import type { ProviderDispute, ProviderObject, ProviderPayment, ProviderRefund } from '../domain/provider-objects.js';
import { UnrecordableError } from '../domain/unrecordable-error.js';
import { carryOut, type Plan, withoutWrites } from './plan.js';
import { planChange, planPayment, refresh } from './record-payment.js';
import { planRefund, type Refunded } from './record-refund.js';
import { fetchExisting, type Services } from './services.js';

export type Recorded = 'changed' | 'unchanged' | 'foreign';

/**
 * Brings our records of the provider's objects up to date, outside any request. Order and repeats do not matter.
 * Use one for a batch of objects: it reads each payment's refunds once.
 */
export class Recorder {
  private readonly refundsByPaymentId = new Map<string, Refunded>();

  constructor(private readonly services: Services) {}

  record(object: ProviderObject): Promise<Recorded> {
    switch (object.kind) {
      case 'payment':
        return this.recordPayment(object);
      case 'refund':
        return this.recordRefund(object);
      case 'dispute':
        return this.recordDispute(object);
    }
  }

  async recordRefundAt(address: Address, refund: ProviderRefund): Promise<Recorded> {
    const known = this.refundsByPaymentId.get(address.paymentId);
    const plan = await carryOut(this.services, await planRefund(this.services, address, refund, known));
    this.refundsByPaymentId.set(address.paymentId, plan.result);
    return resultOf(plan);
  }

  private async recordPayment(payment: ProviderPayment): Promise<Recorded> {
    const address = (await this.ownAddressOf(payment)) ?? (await this.indexedAddressOf(payment));
    return address
      ? resultOf(await carryOut(this.services, await planIntent(this.services, address, payment)))
      : 'foreign';
  }

  private async recordRefund(refund: ProviderRefund): Promise<Recorded> {
    const labelled = await this.ownAddressOf(refund);
    if (labelled) return this.recordRefundAt(labelled, refund);
    const payment = await this.paymentOf(refund);
    if (!payment) return 'foreign';
    return this.recordRefundAt({ ...payment, id: outsideRefundId(refund.providerId, refund.createdAtMs) }, refund);
  }

  private async recordDispute(dispute: ProviderDispute): Promise<Recorded> {
    const payment = await this.paymentOf(dispute);
    if (!payment) return 'foreign';
    return resultOf(await carryOut(this.services, await planDispute(this.services, payment, dispute)));
  }

  /** The recorded payment that a dispute, or a refund from the dashboard, belongs to. */
  private async paymentOf({
    payment,
    paymentProviderId,
  }: ProviderRefund | ProviderDispute): Promise<Address | undefined> {
    const { table, deadline } = this.services;
    const labelled = payment && (await this.ownAddressOf(payment));
    if (payment && labelled) {
      const { result } = await carryOut(this.services, await planIntent(this.services, labelled, payment));
      // A second charge has no record of its own, and nor has the refund that makes up for it.
      return result?.providerId === paymentProviderId ? labelled : undefined;
    }
    const indexed = paymentProviderId ? await table.findByProviderId(paymentProviderId, deadline) : undefined;
    return indexed && paymentAddress(indexed);
  }

  /** Finds a recorded payment whose labels were cleared at the provider. */
  private async indexedAddressOf(payment: ProviderPayment): Promise<Address | undefined> {
    const { table, deadline } = this.services;
    return labelledDeployment(payment) ? undefined : table.findByProviderId(payment.providerId, deadline);
  }

  private async ownAddressOf(object: ProviderPayment | ProviderRefund): Promise<Address | undefined> {
    if (!(await hasOwnLabel(this.services, object))) return undefined;
    const { table, deadline } = this.services;
    const address = labelledAddress(object) ?? (await table.findByProviderId(object.providerId, deadline));
    if (!address) throw new UnrecordableError(`The ${LABEL_PREFIX}* metadata of ${object.providerId} is damaged.`);
    return address;
  }
}

/** An intent of ours has no record if it is a spare one, if an earlier release made it, or if the table was restored. */
async function planIntent(
  services: Services,
  address: Address,
  seen: ProviderPayment,
): Promise<Plan<Payment | undefined>> {
  const current = await services.table.getPayment(address, services.deadline);
  if (current) return planPayment(services, address, seen, { current });
  if (seen.isUnconfirmed || seen.status === 'canceled') return withoutWrites(undefined);
  const { amount, currency, captureMethod, livemode } = seen;
  const blank = newPayment(address, { amount, currency, captureMethod, reference: null }, livemode);
  const movedAtMs = seen.movedAtMs ?? Math.max(seen.createdAtMs, createdAtMsOf(address.id));
  const plan = await planChange(services, paymentChange(blank, { ...seen, movedAtMs }));
  return { ...plan, again: () => planIntent(services, address, seen) };
}

/** The result is nothing if the payment's record is gone. */
export async function planDispute(
  services: Services,
  address: Address,
  seen: ProviderDispute,
): Promise<Plan<Payment | undefined>> {
  const current = await services.table.getPayment(address, services.deadline);
  if (!current || hasDispute(current, seen)) return withoutWrites(current);
  const again = () => planDispute(services, address, seen);
  // Only a payment that succeeded has disputes, so any other status may be out of date.
  if ((await refresh(services, current)) !== current) return again();
  // No status of a dispute is final, since even a lost one can be appealed.
  const isKnown = current.disputes.some(({ id }) => id === seen.providerId);
  const latest = isKnown ? await fetchExisting(services, 'dispute', seen.providerId) : seen;
  if (hasDispute(current, latest)) return withoutWrites(current);
  return { ...(await planChange(services, disputeChange(current, latest))), again };
}

export async function hasOwnLabel(services: Services, object: { readonly metadata: Metadata }): Promise<boolean> {
  const deploymentId = labelledDeployment(object);
  return deploymentId !== undefined && services.deployment.owns(deploymentId, services.deadline);
}

const resultOf = ({ writes }: Plan<unknown>): Recorded => (writes.length > 0 ? 'changed' : 'unchanged');
