import type Stripe from 'stripe';
import { isInRange } from '../../shared/date-range.js';
import type { MovedTimes, MovementType } from './movement.js';
import type { MovementPage, MovementQuery, ProviderMovement } from './provider-movements.js';

// Stripe's ledger is its list of balance transactions.

const TYPE_AND_SIGN: Readonly<Record<string, readonly [MovementType, 1 | -1]>> = {
  charge: ['capture', 1],
  refund: ['refund', -1],
  refund_failure: ['refund_reversal', 1],
  dispute: ['dispute', -1],
  dispute_reversal: ['dispute_reversal', 1],
};

const expanded = <Whole extends object>(value: string | Whole | null | undefined): Whole | undefined =>
  typeof value === 'string' ? undefined : (value ?? undefined);

const createdAtMs = (object: { readonly created: number } | undefined) => object && object.created * 1000;

export function movedTimesOf(object: Stripe.PaymentIntent | Stripe.Refund | Stripe.Dispute): MovedTimes {
  switch (object.object) {
    case 'payment_intent':
      return { movedAtMs: createdAtMs(expanded(expanded(object.latest_charge)?.balance_transaction)) };
    case 'refund':
      return {
        movedAtMs: createdAtMs(object),
        reversedAtMs: createdAtMs(expanded(object.failure_balance_transaction)),
      };
    case 'dispute': {
      const newestFirst = object.balance_transactions?.toSorted((a, b) => b.created - a.created);
      const latest = (sign: number) => createdAtMs(newestFirst?.find(({ amount }) => Math.sign(amount) === sign));
      return { movedAtMs: latest(-1), reversedAtMs: latest(1) };
    }
  }
}

export async function listBalance({ balanceTransactions }: Stripe['v1'], query: MovementQuery): Promise<MovementPage> {
  const { data, has_more: hasMore } = await balanceTransactions.list({
    created: { gte: Math.floor(query.fromMs / 1000), lte: Math.floor(query.toMs / 1000) },
    expand: ['data.source'],
    starting_after: query.after,
    limit: 100,
  });
  return {
    movements: data.flatMap(toMovements).filter(({ movedAtMs }) => isInRange(movedAtMs, query)),
    next: hasMore ? data.at(-1)?.id : undefined,
  };
}

/** The amount is the source's, because a transaction's own is in the currency that the account is paid out in. */
function toMovements(transaction: Stripe.BalanceTransaction): ProviderMovement[] {
  const source = expanded(transaction.source);
  if (source?.object !== 'charge' && source?.object !== 'refund' && source?.object !== 'dispute') return [];
  const [type, sign = 1] = TYPE_AND_SIGN[transaction.reporting_category] ?? [];
  const { payment_intent: paymentProviderId, currency, metadata } = source;
  // A bank debit is in the ledger from its start, and is ours only once it has succeeded.
  const isUnpaid = source.object === 'charge' && source.status !== 'succeeded';
  if (!type || typeof paymentProviderId !== 'string' || isUnpaid) return [];
  const [providerId, amount] =
    source.object === 'charge' ? [paymentProviderId, source.amount_captured] : [source.id, source.amount];
  const facts = { providerId, currency, paymentProviderId, metadata: metadata ?? {} };
  return [{ type, amount: sign * amount, movedAtMs: transaction.created * 1000, ...facts }];
}
