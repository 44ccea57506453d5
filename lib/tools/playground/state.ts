// What the page shows is worked out from the saved order, the tabs that are sending, and the provider's ledger.
import { currentOrder, currentSenders, type Exchange, type Order, type Tone, timelineOf } from './order.js';

export interface Charge {
  readonly providerId: string;
  readonly amount: number;
  readonly createdAtMs: number;
}

/** The latest reading of the provider's ledger. */
export interface Reading {
  readonly reference: string;
  readonly askedAtMs: number;
  readonly charges: readonly Charge[];
  readonly failed: boolean;
}

export interface State {
  readonly order: Order;
  readonly timeline: readonly Exchange[];
  readonly outcome: { readonly tone?: Tone; readonly text: string };
  readonly charges: readonly Charge[];
  /** `stale` until the ledger has been read since the latest response. */
  readonly ledger: 'current' | 'stale' | 'unreadable';
  /** Whether nothing more can be charged for this order. Until then it stays on screen. */
  readonly hasEnded: boolean;
}

export const PAID = { tone: 'new', text: 'Paid.' } as const;

const LEDGER_TIMEOUT_MS = 3000;

export async function readLedger(earlier: Reading | undefined): Promise<Reading | undefined> {
  const { reference, payment } = currentOrder();
  if (!payment) return undefined;
  const askedAtMs = Date.now();
  const url = `/playground/ledger?order=${reference}&since=${payment.startedAtMs}`;
  const charges: Charge[] | undefined = await fetch(url, { signal: AbortSignal.timeout(LEDGER_TIMEOUT_MS) })
    .then((response) => (response.ok ? response.json() : undefined))
    .catch(() => undefined);
  const known = earlier?.reference === reference ? earlier.charges : [];
  return { reference, askedAtMs, charges: charges ?? known, failed: !charges };
}

export async function currentState(latest: Reading | undefined): Promise<State> {
  const senders = await currentSenders();
  const order = currentOrder();
  const timeline = timelineOf(order, senders);
  if (!order.payment) {
    return { order, timeline, outcome: { text: 'Not paid yet.' }, charges: [], ledger: 'current', hasEnded: true };
  }
  const reading = latest?.reference === order.reference ? latest : undefined;
  const isCurrent = reading && timeline.every(({ result }) => result && result.atMs < reading.askedAtMs);
  const outcome = outcomeOf(timeline, senders.length > 0);
  return {
    order,
    timeline,
    outcome,
    charges: reading?.charges ?? [],
    ledger: reading?.failed ? 'unreadable' : isCurrent ? 'current' : 'stale',
    hasEnded: outcome.tone !== 'wait' && senders.length === 0,
  };
}

function outcomeOf(timeline: readonly Exchange[], isSending: boolean): State['outcome'] {
  const results = timeline.flatMap(({ result }) => result ?? []);
  if (results.some(({ state }) => state === 'succeeded')) return PAID;
  const final = results.findLast(({ tone }) => tone !== 'wait');
  if (final) return { tone: 'rejected', text: final.detail ?? `The payment's status is ${final.state}.` };

  const wait = (text: string) => ({ tone: 'wait', text }) as const;
  if (!isSending) return wait('Outcome unknown. Press Pay to find out: the same key cannot charge twice.');
  if (results.length === 0) return wait('Paying…');
  return results.at(-1)?.state === 'idempotency_key_in_use'
    ? wait('An earlier request holds the key, for 20 seconds at most. Retrying…')
    : wait('Outcome unknown. Retrying with the same key…');
}
