import type { Transfer } from '../../payments/index.js';
import { stripeDecimalsOf, toMajorUnits } from '../../shared/currencies.js';

// Sums of twelve-digit amounts can pass what a number holds exactly.
const newSums = () => ({ payments: 0, captured: 0n, refunds: 0, refunded: 0n, disputed: 0n });

/** What moved in each currency, by our books and by the provider's ledger. */
export class Totals {
  private readonly byCurrency = new Map<string, Record<'here' | 'provider', ReturnType<typeof newSums>>>();

  add(side: 'here' | 'provider', { type, amount, currency }: Transfer & { readonly currency: string }): void {
    const sides = this.byCurrency.get(currency) ?? { here: newSums(), provider: newSums() };
    this.byCurrency.set(currency, sides);
    const sums = sides[side];
    if (type === 'capture') sums.payments++;
    if (type === 'refund') sums.refunds++;
    if (type.startsWith('capture')) sums.captured += BigInt(amount);
    else sums[type.startsWith('refund') ? 'refunded' : 'disputed'] -= BigInt(amount);
  }

  rows() {
    const sorted = [...this.byCurrency].sort(([a], [b]) => (a < b ? -1 : 1));
    return sorted.flatMap(([code, sides]) => {
      const major = (amount: bigint) => toMajorUnits(amount, stripeDecimalsOf(code));
      return Object.entries(sides).map(([source, { payments, captured, refunds, refunded, disputed }]) => ({
        currency: code.toUpperCase(),
        source,
        payments,
        captured: major(captured),
        refunds,
        refunded: major(refunded),
        disputed: major(disputed),
        net: major(captured - refunded - disputed),
      }));
    });
  }
}
