import { type Dispute, isLiveRefund, type MoneyRecord } from '../domain/model.js';
import type { Kind, ProviderObject } from '../domain/provider-objects.js';

const OPPOSITES = {
  capture: 'capture_reversal',
  capture_reversal: 'capture',
  refund: 'refund_reversal',
  refund_reversal: 'refund',
  dispute: 'dispute_reversal',
  dispute_reversal: 'dispute',
} as const;

export type MovementType = keyof typeof OPPOSITES;
export const MOVEMENT_TYPES = Object.keys(OPPOSITES) as MovementType[];

/** Money that moved once. */
export interface Transfer {
  readonly type: MovementType;
  /** Above zero if the money came in. */
  readonly amount: number;
  /** The provider's id of the payment, the refund or the dispute. */
  readonly providerId: string;
}

/** A transfer as we store it. It never changes. */
export interface Movement extends Transfer {
  readonly id: string;
  readonly currency: string;
  readonly movedAtMs: number;
  readonly recordedAtMs: number;
  readonly tenant: string;
  readonly paymentId: string;
  /** The order's. */
  readonly reference: string | null;
  readonly refundId: string | null;
  readonly refundReference: string | null;
}

/** When an object's money moved, and when it moved back. Absent if the provider did not say. */
export interface MovedTimes {
  readonly movedAtMs?: number;
  readonly reversedAtMs?: number;
}

export const timeOf = ({ type }: Transfer, times: MovedTimes | undefined): number | undefined =>
  type.endsWith('_reversal') ? times?.reversedAtMs : times?.movedAtMs;

/** The kind of the provider's object that `providerId` names. */
export function kindOfTransfer({ type }: Transfer): Kind {
  if (type.startsWith('capture')) return 'payment';
  return type.startsWith('refund') ? 'refund' : 'dispute';
}

export const keyOfTransfer = ({ type, providerId, amount }: Transfer): string => `${type} ${providerId} ${amount}`;

export const oppositeOf = ({ type, amount, providerId }: Transfer): Transfer => ({
  type: OPPOSITES[type],
  amount: -amount,
  providerId,
});

export const without = (transfers: readonly Transfer[], others: readonly Transfer[]): Transfer[] =>
  transfers.filter((transfer) => !others.some((other) => keyOfTransfer(other) === keyOfTransfer(transfer)));

/** The transfers that brought a record, or a provider's object, to its present state. */
export function transfersOf(entry: MoneyRecord | ProviderObject): Transfer[] {
  const { providerId, status, amount } = entry;
  if (!providerId) return [];
  switch (entry.kind) {
    case 'payment': {
      if (status !== 'succeeded') return [];
      const disputes = 'disputes' in entry ? entry.disputes : [];
      return [{ type: 'capture', amount: entry.amountCaptured, providerId }, ...disputes.flatMap(transfersOfDispute)];
    }
    case 'refund': {
      // The provider takes a refund's money when it makes the refund, and not when the shopper gets it.
      const refund: Transfer = { type: 'refund', amount: -amount, providerId };
      return isLiveRefund(entry) ? [refund] : [refund, oppositeOf(refund)];
    }
    case 'dispute':
      return transfersOfDispute({ ...entry, id: providerId });
  }
}

function transfersOfDispute({ id, status, amount }: Dispute): Transfer[] {
  const isOnlyAnInquiry = status.startsWith('warning_') || status === 'prevented';
  if (isOnlyAnInquiry) return [];
  const withdrawal: Transfer = { type: 'dispute', amount: -amount, providerId: id };
  return status === 'won' ? [withdrawal, oppositeOf(withdrawal)] : [withdrawal];
}
