import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { DynamoDBDocumentClient, GetCommand, PutCommand } from '@aws-sdk/lib-dynamodb';
import { describe } from '../../client/internal.js';
import { EVENT_DETAIL_TYPE, EVENT_SOURCE, eventOfItem, type PaymentEvent } from '../../payments/index.js';
import { digest } from '../../shared/digest.js';
import { LOCAL_ACCOUNT } from './gateway.js';
import { logError } from './log.js';
import type { Storage } from './storage.js';
import { followTable } from './table-stream.js';

const POLL_INTERVAL_MS = 200;
const PAUSE_AFTER_FAILURE_MS = 2000;
const POST_TIMEOUT_MS = 30_000;
const LONGEST_RETRY_DELAY_MS = 10_000;

interface Delivery {
  readonly envelope: ReturnType<typeof toEnvelope>;
  failures: number;
  dueAtMs: number;
}

/** Stands in for the pipe and the bus: posts each event in the payments table's stream to a URL, at least once. */
export async function startPostingEvents(url: string, storage: Storage): Promise<void> {
  const { mode, paymentsTable: TableName } = storage.settings;
  const documents = DynamoDBDocumentClient.from(storage.client);
  const Key = { pk: 'local', sk: `events#${mode}#${digest(url)}` };
  const { Item: saved } = await documents.send(new GetCommand({ TableName, Key, ConsistentRead: true }));
  const position = saved?.position ?? {};
  const readNewItems = followTable(storage, TableName, position);
  const undelivered = new Set<Delivery>();
  let isPositionSaved = true;

  async function poll(): Promise<void> {
    for await (const item of readNewItems()) {
      if (!item.event || item.mode !== mode) continue;
      const envelope = toEnvelope(eventOfItem(item), storage.connection.AWS_REGION);
      undelivered.add({ envelope, failures: 0, dueAtMs: 0 });
      isPositionSaved = false;
    }
    // An event that the receiver rejects does not hold up the others.
    for (const delivery of undelivered) {
      if (delivery.dueAtMs <= Date.now() && (await tryToPost(url, delivery))) undelivered.delete(delivery);
    }
    // Saved only when everything before it has been taken, so that a crash repeats events and loses none.
    if (undelivered.size > 0 || isPositionSaved) return;
    await documents.send(new PutCommand({ TableName, Item: { ...Key, format: 1, position } }));
    isPositionSaved = true;
  }

  async function pollForever(): Promise<never> {
    for (;;) {
      await poll().catch((error) => {
        logError({ message: "The table's stream could not be read for EVENTS_URL.", error: String(error) });
        return sleep(PAUSE_AFTER_FAILURE_MS);
      });
      await sleep(POLL_INTERVAL_MS);
    }
  }
  void pollForever();
}

async function tryToPost(url: string, delivery: Delivery): Promise<boolean> {
  try {
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'Content-Type': 'application/json' },
      body: JSON.stringify(delivery.envelope),
      redirect: 'manual',
      signal: AbortSignal.timeout(POST_TIMEOUT_MS),
    });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return true;
  } catch (error) {
    const { eventId } = delivery.envelope.detail;
    logError({ message: 'EVENTS_URL did not take an event, so it comes again.', eventId, error: describe(error) });
    delivery.dueAtMs = Date.now() + Math.min(LONGEST_RETRY_DELAY_MS, POLL_INTERVAL_MS * 2 ** ++delivery.failures);
    return false;
  }
}

/** What a target of an EventBridge rule receives. */
const toEnvelope = (detail: PaymentEvent, region: string) => ({
  version: '0',
  id: randomUUID(),
  'detail-type': EVENT_DETAIL_TYPE,
  source: EVENT_SOURCE,
  account: LOCAL_ACCOUNT,
  time: new Date().toISOString().replace(/\.\d+Z$/, 'Z'),
  region,
  resources: [],
  detail,
});
