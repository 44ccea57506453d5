import { dollars, type Fault, SLOW_METHOD } from './checkout.js';
import type { Result } from './order.js';
import type { State } from './state.js';

type Entry = Partial<Result> & { readonly label: string; readonly headline: string };

export const byId = (id: string): HTMLElement => document.getElementById(id) as HTMLElement;
export const control = (name: Fault) => document.querySelector(`[name=${name}]`) as HTMLInputElement;

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

export function render(state: State): void {
  const { order, timeline, charges, ledger, outcome, hasEnded } = state;
  const { reference, payment } = order;
  const seconds = (atMs: number) => `${(Math.max(0, atMs - (payment?.startedAtMs ?? atMs)) / 1000).toFixed(2)} s`;
  const latest = timeline.findLast(({ result }) => result)?.result;

  // The provider's speed is part of the request's body, so it cannot change under one key.
  control('slowProvider').disabled = payment !== undefined;
  if (payment) control('slowProvider').checked = payment.paymentMethod === SLOW_METHOD;
  if (hasEnded) byId('not-ended').hidden = true;

  setText('reference', reference);
  setText('key', payment?.key ?? 'Made when you first press Pay');
  setText('summary', `${counted(timeline.length, 'request')}, ${chargeCount(state)}`);
  setText('outcome', outcome.text);
  setText('latest', latest ? `Latest: ${latest.headline}` : '');
  byId('result').className = outcome.tone ?? '';
  byId('ledger-unreadable').hidden = ledger !== 'unreadable';
  byId('ledger').dataset.empty = { current: 'No charge yet.', stale: 'Reading…', unreadable: '' }[ledger];

  showEntries(
    'timeline',
    timeline.map(({ request, sentAtMs, result }) => ({
      label: `${seconds(sentAtMs)} → ${result ? seconds(result.atMs) : '…'} · ${request}`,
      ...(result ?? { headline: 'Waiting…' }),
    })),
  );
  showEntries(
    'ledger',
    charges.map(({ providerId, amount, createdAtMs }) => ({
      label: seconds(createdAtMs),
      headline: `Charged ${dollars(amount)}`,
      detail: providerId,
      tone: 'new',
    })),
  );
}

/** "0 charges" is only said on the word of a ledger that was read after the latest request. */
function chargeCount({ charges, ledger }: State): string {
  const count = counted(charges.length, 'charge');
  if (ledger === 'unreadable') return charges.length > 0 ? `at least ${count}` : 'charges unknown';
  return ledger === 'stale' && charges.length === 0 ? 'counting charges…' : count;
}

// A screen reader announces a live region again each time that it is written.
function setText(id: string, text: string): void {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function showEntries(listId: string, entries: readonly Entry[]): void {
  const items = entries.map(({ label, headline, paymentId, detail, tone = '' }) => {
    const item = Object.assign(document.createElement('li'), { className: tone });
    item.append(withText('small', label), withText('strong', headline));
    for (const text of [paymentId && `Payment ${paymentId}`, detail]) if (text) item.append(withText('small', text));
    return item;
  });
  // Replacing items that have not changed would clear the text that the user has selected.
  const list = byId(listId);
  if (list.textContent !== items.map((item) => item.textContent).join('')) list.replaceChildren(...items);
}

const withText = (tag: string, textContent: string) => Object.assign(document.createElement(tag), { textContent });
