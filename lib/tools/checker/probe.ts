import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { changed, reordered, saysLiveMode } from './bodies.js';
import { looksThrottled, type Reply, statusOf, succeeded } from './replies.js';

export interface Endpoint {
  post(key: string | undefined, body: string): Promise<Reply>;
  /** How many effects the endpoint has had so far. */
  readonly countEffects: (() => Promise<number>) | undefined;
}

/** How far the count of effects rose meanwhile. Absent if nothing counts them. */
export interface Counted {
  readonly effects: number | undefined;
}

export interface Burst extends Counted {
  readonly duplicates: readonly Reply[];
  /** The response to one more duplicate, sent after the others had ended. */
  readonly afterwards: Reply;
}

export type Observations = Awaited<ReturnType<typeof probe>>;

/** The first response shows that more requests would prove nothing, or would do harm. */
export class CheckStopped extends Error {}

const BURST_SIZES = [10, 5, 3, 2] as const;
const THROTTLE_PAUSES_MS = [250, 500, 1000];
export const PLANNED_REQUESTS = 10 + BURST_SIZES[0];

/** Whether duplicates met at the endpoint. Throttling that lets them in one by one would hide a missing lock. */
export const isConclusive = ({ duplicates }: Burst): boolean =>
  !duplicates.some(looksThrottled) || duplicates.some(({ status }) => status === 409);

/** Sends the check's requests. Keys go out quoted, as the IETF draft writes them, except for `bareKey`. */
export async function probe(endpoint: Endpoint, body: string, { goesOnWhenLive = false } = {}) {
  const counted = await counterOf(endpoint);
  const send = (key: string | undefined, text = body) => counted(() => postPatiently(endpoint, key, text));
  const uuid = randomUUID();
  const key = `"${uuid}"`;

  // Nothing is known of the endpoint yet, so a 500, which may follow a real charge, is not sent again.
  const first = await counted(() => postPatiently(endpoint, key, body, (reply) => reply.status !== 500));
  if (!succeeded(first)) {
    const saw = `${statusOf(first)} ${String(first.body).slice(0, 300)}`;
    throw new CheckStopped(`the first request must succeed, but got ${saw}`);
  }
  if (saysLiveMode(String(first.body)) && !goesOnWhenLive) {
    throw new CheckStopped('the first response says livemode: true, so that request was real. --live goes on.');
  }
  if (first.effects !== undefined && first.effects <= 0) {
    throw new CheckStopped('the count did not rise with the first request, so it would not show a second run either.');
  }

  const otherLayout = reordered(body);
  return {
    first,
    retry: await send(key),
    bareKey: await send(uuid),
    reorderedBody: otherLayout === undefined ? undefined : await send(key, otherLayout),
    changedBody: await send(key, changed(body)),
    afterChangedBody: await send(key),
    bursts: await sendBursts(endpoint, body, counted),
    missingKey: await send(undefined),
    emptyKey: await send('""'),
    overlongKey: await send(`"${randomUUID().padEnd(256, 'x')}"`),
  };
}

/** A burst that throttling made inconclusive is followed by a smaller one, under a new key. */
async function sendBursts(endpoint: Endpoint, body: string, counted: Counter): Promise<Burst[]> {
  const bursts: Burst[] = [];
  for (const size of BURST_SIZES) {
    const key = `"${randomUUID()}"`;
    const burst = await counted(async () => ({
      duplicates: await Promise.all(Array.from({ length: size }, () => endpoint.post(key, body))),
      afterwards: await postPatiently(endpoint, key, body),
    }));
    bursts.push(burst);
    if (isConclusive(burst)) break;
  }
  return bursts;
}

async function postPatiently(
  endpoint: Endpoint,
  key: string | undefined,
  body: string,
  mayResend = (_reply: Reply) => true,
): Promise<Reply> {
  let reply = await endpoint.post(key, body);
  for (const pauseMs of THROTTLE_PAUSES_MS) {
    if (!looksThrottled(reply) || !mayResend(reply)) break;
    await sleep(pauseMs);
    reply = await endpoint.post(key, body);
  }
  return reply;
}

type Counter = <Result>(act: () => Promise<Result>) => Promise<Result & Counted>;

/** Reads the count before anything is sent, so that a wrong URL costs no request. */
async function counterOf({ countEffects }: Endpoint): Promise<Counter> {
  if (!countEffects) return async (act) => ({ ...(await act()), effects: undefined });
  let total = await countEffects();
  return async (act) => {
    const result = await act();
    const before = total;
    total = await countEffects();
    return { ...result, effects: total - before };
  };
}
