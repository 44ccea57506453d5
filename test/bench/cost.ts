import { randomUUID } from 'node:crypto';
import { openSync, statSync } from 'node:fs';
import { RECONCILE_INTERVAL_SECONDS, SETTLE_INTERVAL_SECONDS } from '../../lib/api/contract/definition.js';
import { FUNCTION_MEMORY_MB } from '../../lib/infra/functions.js';
import { eventAbout } from '../support/stripe-model.js';
import { DELAYS } from './backend.js';
import { capacityOf } from './capacity-units.js';
import { deployed, folderOf } from './contenders.js';
import { newPayments, paymentEvent, times, webhookEvent } from './events.js';
import { MB_FOR_ONE_CPU, withInstance } from './instance.js';
import { median, printTable, rounded } from './statistics.js';

// Dollars for a million of each, from the on-demand list prices of us-east-1. Lambda runs on Arm.
const PRICE = {
  gatewayRequest: 1,
  invocation: 0.2,
  gigabyteSecond: 13.3334,
  writeUnit: 0.625,
  readUnit: 0.125,
  pipedEvent: 0.4 + 1,
  logByte: 0.5e6 / 2 ** 30,
  secretRead: 5,
};
const MONTHLY = { alarmMetrics: 14 * 0.1, secrets: 2 * 0.4, lagMetric: 0.3 };
const ACCESS_LOG_BYTES = 190;
const CARD_NETWORK_MS = 500;
const MONTH_SECONDS = 30 * 86400;

const dollars = (amount) => amount.toFixed(2);
const inDollars = (amounts) => Object.fromEntries(Object.entries(amounts).map(([name, each]) => [name, dollars(each)]));

/** Lambda gives a function a share of a CPU in proportion to its memory. Waiting takes as long at any size. */
const durationMs = ({ cpuMs, waitMs }, memoryMb) => waitMs + cpuMs * Math.max(1, MB_FOR_ONE_CPU / memoryMb);

/** Dollars for a million invocations like `usage`. */
const billOf = (usage, memoryMb = FUNCTION_MEMORY_MB) => ({
  'Lambda, duration': (durationMs(usage, memoryMb) / 1000) * (memoryMb / 1024) * PRICE.gigabyteSecond,
  'Lambda, requests': PRICE.invocation,
  DynamoDB: usage.writeUnits * PRICE.writeUnit + usage.readUnits * PRICE.readUnit,
  Logs: usage.logBytes * PRICE.logByte,
});
const total = (bill) => Object.values(bill).reduce((sum, amount) => sum + amount);

/** What one event uses in a warm function. The last `count` of the events are measured. */
async function usageOf(name, events, count, backend) {
  const logPath = folderOf('log.jsonl');
  return withInstance(deployed(name), { ...backend, logFile: openSync(logPath, 'w') }, async (instance) => {
    const last = events.pop();
    await instance.run(events.slice(0, -count));
    const { cpuMs } = await instance.run(events.slice(-count));
    const loggedBefore = statSync(logPath).size;
    const { dynamoDB, stripe } = await backend.callsDuring(() => instance.run([last]));
    const waitMs = dynamoDB.length * DELAYS.dynamoDB.replyMs + stripe.length * CARD_NETWORK_MS;
    return { cpuMs, waitMs, logBytes: statSync(logPath).size - loggedBefore, ...capacityOf(dynamoDB) };
  });
}

export async function cost(backend) {
  const payment = await usageOf('createPayment', newPayments(600), 200, backend);
  const webhooks = backend.ledger.intents.map((intent) => webhookEvent(eventAbout(intent)));
  const webhook = await usageOf('stripeWebhook', webhooks, 200, backend);
  const billsAt = (memoryMb) => {
    const [first, second] = [billOf(payment, memoryMb), billOf(webhook, memoryMb)];
    const bill = Object.fromEntries(Object.keys(first).map((name) => [name, first[name] + second[name]]));
    bill.Logs += 2 * ACCESS_LOG_BYTES * PRICE.logByte;
    return { 'API Gateway': 2 * PRICE.gatewayRequest, Events: PRICE.pipedEvent, ...bill };
  };
  const bill = billsAt(FUNCTION_MEMORY_MB);
  printTable('Dollars for a million payments, each with its webhook', [inDollars({ ...bill, Total: total(bill) })]);

  const rows = [];
  const kinds = {
    'A payment': () => ({}),
    'With a reference': () => ({ reference: randomUUID() }),
    'With a customer and a reference': () => ({ customer: 'cus_1', reference: randomUUID() }),
  };
  for (const [name, fields] of Object.entries(kinds)) {
    const { writeUnits, itemBytes } = await usageOf(
      'createPayment',
      times(3, () => paymentEvent(fields())),
      1,
      backend,
    );
    const million = dollars(writeUnits * PRICE.writeUnit);
    rows.push({
      '': name,
      'Items, bytes': itemBytes.join(', '),
      'Write units': writeUnits,
      'Dollars for a million': million,
    });
  }
  printTable('Write units', rows);

  const cold = await coldUsage(backend);
  printTable(
    `Memory. A warm payment takes ${rounded(payment.cpuMs)} ms of CPU. A cold one takes ${rounded(cold.loadMs)} ms to load, then ${rounded(cold.cpuMs)} ms`,
    [128, 256, 512, 1024, MB_FOR_ONE_CPU].map((memoryMb) => ({
      MB: memoryMb,
      'Warm, ms': Math.round(durationMs(payment, memoryMb)),
      'Cold, ms': Math.round(cold.loadMs + durationMs({ ...payment, cpuMs: cold.cpuMs }, memoryMb)),
      'Dollars for a million': dollars(total(billsAt(memoryMb))),
    })),
  );
}

async function coldUsage(backend) {
  const runs = [];
  for (let run = 0; run < 5; run++) {
    runs.push(await withInstance(deployed('createPayment'), backend, (instance) => instance.run(newPayments(1))));
  }
  const loadMs = median(runs.map(({ loadCpuMs }) => loadCpuMs));
  return { loadMs, cpuMs: median(runs.map(({ cpuMs }) => cpuMs)) - loadMs };
}

export async function idleCost(backend) {
  const schedules = [
    [{ task: 'settle' }, SETTLE_INTERVAL_SECONDS],
    [{ shard: 0 }, RECONCILE_INTERVAL_SECONDS],
  ];
  let runs = 0;
  for (const [event, intervalSeconds] of schedules) {
    const usage = await usageOf(
      'reconcile',
      times(8, () => event),
      4,
      backend,
    );
    runs += ((MONTH_SECONDS / intervalSeconds) * total(billOf(usage))) / 1e6;
  }
  const secretReads = ((MONTH_SECONDS / RECONCILE_INTERVAL_SECONDS) * PRICE.secretRead) / 1e6;
  const bill = {
    Alarms: MONTHLY.alarmMetrics,
    Secrets: MONTHLY.secrets + secretReads,
    'One metric': MONTHLY.lagMetric,
    'Scheduled runs': runs,
  };
  printTable('Dollars for an idle month', [inDollars({ ...bill, Total: total(bill) })]);
}
