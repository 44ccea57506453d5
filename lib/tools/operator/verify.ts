import {
  hasOwnLabel,
  keyOfTransfer,
  kindOfTransfer,
  labelledAddress,
  type Movement,
  type ProviderMovement,
  patiently,
  type Services,
  storedMovementsOf,
  syncFromProvider,
  type Transfer,
  transfersOf,
  without,
} from '../../payments/index.js';
import { formatAmount } from '../../shared/currencies.js';
import type { DateRange } from '../../shared/date-range.js';
import { forEachAtMost } from '../../shared/for-each-at-most.js';
import { clearProgress, showProgress } from '../terminal.js';
import { openBooks } from './movements.js';
import type { Totals } from './totals.js';

const READS_AT_ONCE = 16;

export interface Difference {
  /** `otherPeriod` is no fault: both sides have the movement, and one of them dates it outside the range. */
  readonly kind: 'notRecorded' | 'notAtProvider' | 'duplicate' | 'changed' | 'otherPeriod';
  /** Our id, if there is one. */
  readonly id: string | null;
  readonly providerId: string;
  readonly here: string;
  readonly atProvider: string;
}

/** Compares the range's movements with the provider's ledger. `repair` also records what only the provider has. */
export async function* differencesIn(services: Services, range: DateRange, totals: Totals, { repair = false }) {
  const { deadline } = services;
  const books = await openBooks(services);
  const provider = await services.provider();
  // Both sides are read back in time together, so only what has found no match yet is in memory.
  const unmatched = new Map<string, (Movement | ProviderMovement)[]>();
  function add(movement: Movement | ProviderMovement): void {
    totals.add(sideOf(movement), movement);
    const key = `${keyOfTransfer(movement)} ${movement.currency}`;
    const waiting = unmatched.get(key) ?? [];
    const hasMatch = waiting.some((other) => sideOf(other) !== sideOf(movement));
    const left = hasMatch ? waiting.slice(1) : [...waiting, movement];
    if (left.length > 0) unmatched.set(key, left);
    else unmatched.delete(key);
  }

  // What moves from now on would be on one side only, depending on which was read first.
  const query = { fromMs: range.fromMs, toMs: Math.min(range.toMs, Date.now()) };
  let { toMs } = query;
  let after: string | undefined;
  do {
    const page = await patiently(deadline, () => provider.listMovements({ ...query, after }, deadline));
    after = page.next;
    await forEachAtMost(READS_AT_ONCE, page.movements, async (movement) => {
      if (await isOurs(services, movement)) add(movement);
    });
    const fromMs = after ? (page.movements.at(-1)?.movedAtMs ?? toMs) : query.fromMs;
    for await (const movement of books.movementsIn({ fromMs, toMs })) add(movement);
    toMs = fromMs;
    showProgress(`Compared back to ${new Date(toMs).toISOString()}`);
  } while (after);
  clearProgress();

  // Oldest first, so that a payment is repaired before its refunds.
  const left = [...unmatched.values()].flat().sort((a, b) => a.movedAtMs - b.movedAtMs || b.amount - a.amount);
  for (const movement of left) {
    const difference = await ('id' in movement ? onlyHere(services, movement) : onlyThere(services, movement));
    yield difference;
    if (repair && difference.kind === 'notRecorded') {
      await patiently(deadline, () => syncFromProvider(services, kindOfTransfer(movement), movement.providerId));
    }
  }
}

const sideOf = (movement: Movement | ProviderMovement) => ('id' in movement ? 'here' : 'provider');

const describe = ({ type, amount }: Transfer, currency: string): string => `${type}, ${formatAmount(amount, currency)}`;

/** A dispute, a refund from the dashboard, and a payment whose labels were cleared are known by the payment's id. */
async function isOurs(services: Services, movement: ProviderMovement): Promise<boolean> {
  const { table, deadline } = services;
  if (await hasOwnLabel(services, movement)) return true;
  return (await table.findByProviderId(movement.paymentProviderId, deadline)) !== undefined;
}

async function onlyHere({ provider, deadline }: Services, movement: Movement): Promise<Difference> {
  const { providerId, currency } = movement;
  const known = { id: movement.refundId ?? movement.paymentId, providerId, here: describe(movement, currency) };
  const object = await patiently(deadline, async () =>
    (await provider()).get(kindOfTransfer(movement), providerId, deadline),
  );
  if (!object) return { kind: 'notAtProvider', ...known, atProvider: 'nothing' };
  const transfers = transfersOf(object);
  if (without([movement], transfers).length === 0) return { kind: 'otherPeriod', ...known, atProvider: 'another date' };
  const atProvider = transfers.map((transfer) => describe(transfer, currency)).join(' and ') || object.status;
  return { kind: 'changed', ...known, atProvider };
}

async function onlyThere({ table, deadline }: Services, movement: ProviderMovement): Promise<Difference> {
  const { providerId, paymentProviderId, currency, metadata } = movement;
  const kind = kindOfTransfer(movement) === 'refund' ? 'refund' : 'payment';
  const recordProviderId = kind === 'refund' ? providerId : paymentProviderId;
  const address = (await table.findByProviderId(recordProviderId, deadline)) ?? labelledAddress({ kind, metadata });
  const record = address && (await table.get(address, deadline));
  const known = { id: address?.id ?? null, providerId, atProvider: describe(movement, currency) };
  if (record?.providerId && record.providerId !== recordProviderId) {
    return { kind: 'duplicate', ...known, here: record.providerId };
  }
  const isStored = record && without([movement], await storedMovementsOf(table, record, deadline)).length === 0;
  return isStored
    ? { kind: 'otherPeriod', ...known, here: 'another date' }
    : { kind: 'notRecorded', ...known, here: 'nothing' };
}
