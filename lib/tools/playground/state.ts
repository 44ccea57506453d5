// What the page shows is worked out from the saved order, the tabs that are sending, and the provider's ledger.
import { currentOrder, currentSenders, type Exchange, type Tone, timelineOf } from './order.js';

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

export type State = Awaited<ReturnType<typeof currentState>>;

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

export async function currentState(latest: Reading | undefined) {
  const senders = await currentSenders();
  const order = currentOrder();
  const timeline = timelineOf(order, senders);
  const reading = latest?.reference === order.reference ? latest : undefined;
  const outcome = order.payment ? outcomeOf(timeline, senders) : { tone: undefined, text: 'Not paid yet.' };
  // Until nothing more can be charged for it, the order stays on screen.
  const hasEnded = outcome.tone !== 'wait' && senders.length === 0;
  return { order, timeline, outcome, hasEnded, charges: reading?.charges ?? [], ledger: ledgerOf(reading, timeline) };
}

/** `stale` until the ledger has been read since the latest response. */
function ledgerOf(reading: Reading | undefined, timeline: readonly Exchange[]) {
  if (reading?.failed) return 'unreadable';
  return timeline.every(({ result }) => result && reading && result.atMs < reading.askedAtMs) ? 'current' : 'stale';
}

function outcomeOf(timeline: readonly Exchange[], senders: readonly string[]): { tone: Tone; text: string } {
  const results = timeline.flatMap(({ result }) => result ?? []);
  if (results.some(({ state }) => state === 'succeeded')) return PAID;
  const final = results.findLast(({ tone }) => tone !== 'wait');
  if (final) return { tone: 'rejected', text: final.detail ?? `The payment's status is ${final.state}.` };

  const wait = (text: string) => ({ tone: 'wait', text }) as const;
  if (senders.length === 0) return wait('Outcome unknown. Press Pay to find out: the same key cannot charge twice.');
  if (results.length === 0) return wait('Paying…');
  return results.at(-1)?.state === 'idempotency_key_in_use'
    ? wait('An earlier request holds the key, for 20 seconds at most. Retrying…')
    : wait('Outcome unknown. Retrying with the same key…');
}
