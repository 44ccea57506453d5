import { type DateRange, isInRange } from '../../shared/date-range.js';
import type { Deadline } from '../../shared/deadline.js';
import type { Metadata } from '../domain/model.js';
import { listAll, type Provider } from '../providers/provider.js';
import { type Transfer, timeOf, transfersOf } from './movement.js';

/** An entry in the provider's own ledger. It may be another system's. */
export interface ProviderMovement extends Transfer {
  readonly currency: string;
  readonly movedAtMs: number;
  readonly paymentProviderId: string;
  /** The payment's or the refund's. */
  readonly metadata: Metadata;
}

export interface MovementQuery extends DateRange {
  /** The previous page's `next`. */
  readonly after?: string;
}

/** Newest first. */
export interface MovementPage {
  readonly movements: readonly ProviderMovement[];
  readonly next: string | undefined;
}

/** The ledger of a provider that keeps only objects, as one page. */
export async function movementsOfObjects(provider: Provider, range: DateRange, deadline: Deadline) {
  const movements: ProviderMovement[] = [];
  for (const kind of ['payment', 'refund', 'dispute'] as const) {
    for await (const object of listAll(provider, { kind, toMs: range.toMs }, deadline)) {
      for (const transfer of transfersOf(object)) {
        const movedAtMs = timeOf(transfer, object) ?? object.createdAtMs;
        if (!isInRange(movedAtMs, range)) continue;
        const payment =
          object.kind === 'payment' ? object : await provider.get('payment', object.paymentProviderId ?? '', deadline);
        if (!payment) continue;
        const { currency, providerId: paymentProviderId } = payment;
        const metadata = 'metadata' in object ? object.metadata : {};
        movements.push({ ...transfer, currency, movedAtMs, paymentProviderId, metadata });
      }
    }
  }
  return { movements: movements.sort((a, b) => b.movedAtMs - a.movedAtMs), next: undefined };
}
