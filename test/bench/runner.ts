import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { FaultProxy } from '../../lib/testing/fault-proxy.js';
import { ORDER, startRunner } from '../support/runner.js';
import { startStripeServer } from '../support/stripe-server.js';
import { times } from './events.js';
import { median, printTable, quantile, rounded, spread } from './statistics.js';

const LOAD_SECONDS = 20;
const CLIENTS = 16;

export async function runner() {
  const DATA_DIR = await mkdtemp(join(tmpdir(), 'bench-'));
  try {
    await mixedLoad(DATA_DIR);
    const seconds = [];
    for (let run = 0; run < 3; run++) {
      const startedAtMs = performance.now();
      const service = await startRunner({ DATA_DIR }, ['npm', 'start']);
      seconds.push((performance.now() - startedAtMs) / 1000);
      await service.stop();
    }
    printTable('npm start, on that data', [{ 'Seconds until it listens': spread(seconds) }]);
  } finally {
    await rm(DATA_DIR, { recursive: true });
  }
}

/** Payments, duplicates, refunds and reads, with lost provider replies. Fails unless our records equal the ledger. */
async function mixedLoad(DATA_DIR) {
  const stripe = await startStripeServer();
  const proxy = await FaultProxy.start(stripe.url);
  let posts = 0;
  proxy.inject('loseReply', {
    on: ({ operation }) => operation.startsWith('POST') && posts++ % 50 < 2,
    times: Infinity,
  });
  const service = await startRunner({
    DATA_DIR,
    STRIPE_SECRET_KEY: stripe.model.secretKey,
    STRIPE_API_URL: proxy.endpoint,
    RECONCILE_INTERVAL_SECONDS: '10',
  });

  const latenciesMs = [];
  const statuses = {};
  async function untilFinal(send) {
    for (let tries = 0; tries < 200; tries++) {
      const startedAtMs = performance.now();
      const response = await send();
      latenciesMs.push(performance.now() - startedAtMs);
      statuses[response.status] = (statuses[response.status] ?? 0) + 1;
      if (response.status < 300) return response;
      assert.ok(response.json.retryable, response.text);
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
    throw new Error('A key stayed stuck.');
  }

  let [orders, refunds] = [0, 0];
  const endsAtMs = Date.now() + LOAD_SECONDS * 1000;
  async function client() {
    while (Date.now() < endsAtMs) {
      const [key, turn] = [randomUUID(), orders++];
      const responses = await Promise.all(times(turn % 3 ? 1 : 3, () => untilFinal(() => service.pay(key, ORDER))));
      assert.equal(new Set(responses.map(({ text }) => text)).size, 1);
      const { id } = responses[0].json;
      if (turn % 4 === 0) {
        refunds++;
        await untilFinal(() => service.refund(id, { amount: 500 }, `refund-${key}`));
      }
      await untilFinal(() => service.get(turn % 5 ? `/payments/${id}` : '/payments'));
    }
  }

  try {
    await Promise.all(times(CLIENTS, client));
    const recorded = [];
    for (let cursor = ''; cursor !== null; ) {
      const { json } = await service.get(`/payments?limit=100&cursor=${cursor}`);
      recorded.push(...json.data.map(({ providerId, amountRefunded }) => `${providerId} ${amountRefunded}`));
      cursor = json.nextCursor;
    }
    const { model } = stripe;
    assert.deepEqual([model.charges.length, model.refunds.length], [orders, refunds]);
    assert.deepEqual(recorded.sort(), model.charges.map(({ id }) => `${id} ${model.refundedOf(id)}`).sort());
  } finally {
    await service.stop();
    proxy.stop();
    stripe.stop();
  }
  printTable(`${LOAD_SECONDS} s of mixed load from ${CLIENTS} clients through the local runner`, [
    {
      'Requests a second': Math.round(latenciesMs.length / LOAD_SECONDS),
      'Median, p99 ms': `${rounded(median(latenciesMs))}, ${rounded(quantile(latenciesMs, 0.99))}`,
      Responses: Object.entries(statuses)
        .map(([status, count]) => `${count} × ${status}`)
        .join(', '),
      'Orders = charges = records': orders,
      Refunds: refunds,
    },
  ]);
}
