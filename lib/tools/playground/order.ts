// What a shop would keep in its database. Every tab reads it from here, so all tabs show the same.

export type Tone = 'new' | 'replay' | 'wait' | 'rejected';

export interface Order {
  readonly reference: string;
  /** Chosen at the first send and saved before it, so that a retry from any tab repeats that request. */
  readonly payment?: { readonly key: string; readonly paymentMethod: string; readonly startedAtMs: number };
}

export interface Result {
  readonly atMs: number;
  readonly headline: string;
  readonly paymentId?: string;
  readonly detail?: string;
  readonly tone: Tone;
  /** The payment's status, or the error's code. */
  readonly state?: string;
}

export interface Exchange {
  readonly request: string;
  readonly sentAtMs: number;
  /** The lock that its tab holds while it is sending. */
  readonly sender: string;
  readonly result?: Result;
}

const PREFIX = 'playground/';
const ORDER_ITEM = `${PREFIX}order`;

const read = (item: string) => JSON.parse(localStorage.getItem(item) ?? 'null');
const itemsUnder = (prefix: string) => Object.keys(localStorage).filter((item) => item.startsWith(prefix));

function write(item: string, value: unknown): void {
  localStorage.setItem(item, JSON.stringify(value));
  // The browser tells only the other tabs.
  dispatchEvent(new StorageEvent('storage'));
}

export const currentOrder = (): Order => read(ORDER_ITEM) ?? startNewOrder();
export const saveOrder = (order: Order): void => write(ORDER_ITEM, order);

export function startNewOrder(): Order {
  for (const item of itemsUnder(PREFIX)) if (item !== ORDER_ITEM) localStorage.removeItem(item);
  const order = { reference: `order-${crypto.randomUUID().slice(0, 8)}` };
  saveOrder(order);
  return order;
}

/** Each exchange is an item of its own, so two tabs never overwrite each other's. */
export const saveExchange = ({ reference }: Order, id: string, exchange: Exchange): void =>
  write(`${PREFIX}${reference}/${id}`, exchange);

/** In the order of their responses. A request whose tab is not among `senders` will never get one. */
export function timelineOf({ reference }: Order, senders: readonly string[]): Exchange[] {
  const timeOf = ({ result }: Exchange) => result?.atMs ?? Number.MAX_SAFE_INTEGER;
  return itemsUnder(`${PREFIX}${reference}/`)
    .map((item): Exchange => {
      const exchange = read(item);
      const lost = { atMs: exchange.sentAtMs, headline: 'No response', detail: 'The page was left.', tone: 'wait' };
      return senders.includes(exchange.sender) ? exchange : { result: lost, ...exchange };
    })
    .sort((first, second) => timeOf(first) - timeOf(second) || first.sentAtMs - second.sentAtMs);
}

/** Runs `send` under a lock. The browser frees it when the tab closes, so every tab knows who is still sending. */
export function whileSending(send: (sender: string) => Promise<void>): Promise<void> {
  const sender = PREFIX + crypto.randomUUID();
  return navigator.locks.request(sender, () => send(sender));
}

export async function currentSenders(): Promise<string[]> {
  const { held = [] } = await navigator.locks.query();
  return held.flatMap(({ name }) => (name?.startsWith(PREFIX) ? [name] : []));
}
