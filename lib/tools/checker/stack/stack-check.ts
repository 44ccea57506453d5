import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { CloudWatchClient, GetMetricStatisticsCommand } from '@aws-sdk/client-cloudwatch';
import { METRICS_DIMENSION, METRICS_NAMESPACE, type MetricName } from '../../../api/contract/metrics.js';
import type { Authorization } from '../../../client/internal.js';
import { listAll, type Services } from '../../../payments/index.js';
import { UserError } from '../../../shared/user-error.js';
import { openStack, type Target } from '../../operator/deployment.js';
import { Outbox } from '../../operator/outbox.js';
import type { Stack } from '../../operator/stack.js';
import { httpEndpoint } from '../http-endpoint.js';
import { probe } from '../probe.js';
import { type Finding, fail, judge, pass, type Verdict } from '../rules.js';
import { EventTrap } from './event-trap.js';
import { type Api, type Checks, pay, routeChecks } from './routes.js';

const METRIC: MetricName = 'Replayed';
const POLL_INTERVAL_MS = 1000;
// A new rule can miss the first events, so the wait for one makes another payment this often.
const PAY_AGAIN_MS = 20_000;
const CLOCK_MARGIN_MS = 300_000;

/**
 * Checks the contract on a deployed stack, with charges counted at its provider, and then what only AWS can show.
 * It waits `waitMs` for the event, and for the metric.
 */
export async function checkStack(
  target: Target,
  authorize: (url: URL, region: string) => Promise<Authorization>,
  waitMs: number,
): Promise<Finding[]> {
  const deployment = await openStack(target);
  const { stack } = deployment;
  const { mode, deploymentId, metricsId = deploymentId } = stack.settings;
  if (mode === 'live') throw new UserError('This stack is live, and the check makes payments. Nothing was sent.');

  const url = new URL(stack.url);
  // An amount of its own tells this run's charges from others in the same account.
  const order = { amount: randomInt(10_000, 100_000), currency: 'usd', paymentMethod: 'pm_card_visa' };
  const authorization = await authorize(url, stack.region);
  const api: Api = { url: url.origin, authorization, isSandbox: mode === 'sandbox', order };
  const sinceMs = Date.now() - CLOCK_MARGIN_MS;
  const { post } = httpEndpoint({ url: new URL('/payments', url), authorization });
  const countEffects = () => countCharges(deployment.services, order.amount, sinceMs);
  const seen = await probe({ post, countEffects }, JSON.stringify(order));

  // By AWS's clock, so that a machine whose own is wrong looks at the right minutes.
  const replayedAt = new Date(seen.first.headers.get('Date') ?? Date.now());
  const checks: Checks = {
    ...routeChecks(api),
    'An event reaches a consumer': () => awaitEvent(api, stack, waitMs),
    'A metric reaches CloudWatch': () => awaitMetric(metricsId, replayedAt, waitMs),
  };
  const findings = judge(seen);
  for (const [rule, check] of Object.entries(checks)) {
    findings.push({ source: 'aws', rule, ...(await check().catch((error) => fail(error.message))) });
  }
  return findings;
}

/** The probe's other body has an amount that is higher by one. */
async function countCharges({ provider, deadline }: Services, amount: number, fromMs: number): Promise<number> {
  let count = 0;
  for await (const payment of listAll(await provider(), { kind: 'payment', fromMs }, deadline)) {
    if (payment.status === 'succeeded' && [amount, amount + 1].includes(payment.amount)) count++;
  }
  return count;
}

async function until(waitMs: number, look: () => Promise<Verdict | undefined>): Promise<Verdict> {
  for (const endMs = Date.now() + waitMs; ; await sleep(POLL_INTERVAL_MS)) {
    const found = await look();
    if (found) return found;
    if (Date.now() >= endMs) return fail(`nothing in ${waitMs / 1000} s`);
  }
}

async function awaitEvent(api: Api, stack: Stack, waitMs: number): Promise<Verdict> {
  const trap = new EventTrap();
  const references = new Map<string, string | null>();
  let paidAtMs = 0;
  async function look(): Promise<Verdict | undefined> {
    if (Date.now() - paidAtMs >= PAY_AGAIN_MS) {
      const { id, reference } = await pay(api);
      references.set(id, reference);
      paidAtMs = Date.now();
    }
    const event = (await trap.receive()).find(({ id }) => references.has(id));
    if (!event) return undefined;
    const isRight = event.amount === String(api.order.amount) && event.reference === references.get(event.id);
    return isRight ? pass(event.type) : fail(`wrong values in ${JSON.stringify(event)}`);
  }

  // A rule that is left on the bus would keep the stack from being deleted.
  const onInterrupt = () => trap.close().finally(() => process.exit(130));
  process.once('SIGINT', onInterrupt);
  try {
    await trap.open((await Outbox.open(stack)).pipe.Target, `payments-check-${stack.apiId}`);
    return await until(waitMs, look);
  } finally {
    process.off('SIGINT', onInterrupt);
    await trap.close();
  }
}

function awaitMetric(metricsId: string, since: Date, waitMs: number): Promise<Verdict> {
  const cloudWatch = new CloudWatchClient();
  const command = new GetMetricStatisticsCommand({
    Namespace: METRICS_NAMESPACE,
    MetricName: METRIC,
    Dimensions: [{ Name: METRICS_DIMENSION, Value: metricsId }],
    StartTime: since,
    EndTime: new Date(since.getTime() + 3600_000),
    Period: 60,
    Statistics: ['Sum'],
  });
  return until(waitMs, async () => {
    const { Datapoints = [] } = await cloudWatch.send(command);
    return Datapoints.some(({ Sum }) => Sum) ? pass(METRIC) : undefined;
  });
}
