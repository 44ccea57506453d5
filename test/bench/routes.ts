import { randomUUID } from 'node:crypto';
import { routeKeyOf } from '../../lib/api/contract/definition.js';
import { httpEvent } from '../../lib/testing/events.js';
import { eventAbout, thinEventAbout } from '../support/stripe-model.js';
import { deployed } from './contenders.js';
import { paymentEvent, times, webhookEvent } from './events.js';
import { startInstance, withInstance } from './instance.js';
import { median, printTable, rounded } from './statistics.js';

const [WARM_UP, TIMED] = [20, 15];
const EVENTS = 2 + WARM_UP + TIMED;

const routed = (name, events) => events.map((event) => ({ ...event, routeKey: routeKeyOf(name) }));
const on = (id, event) => ({ ...event, pathParameters: { id } });
const get = (path, user) => httpEvent({ method: 'GET', path, user });
const post = ({ id }, action, body = {}, user = undefined) =>
  on(id, httpEvent({ path: `/payments/${id}/${action}`, key: randomUUID(), body, user }));
const metadataOf = (fields) => Object.fromEntries(times(fields, (index) => [`field${index}`, randomUUID()]));

/** Each case names its function, and makes `EVENTS` events for it at a scale of 1 or 10. */
function casesFor({ pay, refund, ledger }, scale) {
  const metadata = metadataOf(4 * scale);
  const fresh = (fields) => times(EVENTS, () => paymentEvent({ metadata, ...fields() }));
  const made = (fields) => pay(fresh(() => fields));
  const each = async (payments, eventOf) => (await payments).map(eventOf);
  const same = (event) => times(EVENTS, () => event);
  const intentOf = ({ providerId }) => ledger.byId.get(providerId);

  async function refunded() {
    const [payment] = await pay([paymentEvent({}, user)]);
    await refund(times(10 * scale, () => post(payment, 'refunds', { amount: 1 }, user)));
    return payment;
  }
  const user = `tenant-${scale}`;
  const limit = `limit=${10 * scale}`;
  async function listed(query) {
    await pay(times(10 * scale, () => paymentEvent({ customer: 'cus_1', reference: randomUUID() }, user)));
    return same(get(`/payments?${limit}${query}`, user));
  }
  const captured = (payment) => {
    ledger.capture(payment.providerId);
    return intentOf(payment);
  };
  const manual = { captureMethod: 'manual' };

  return {
    'Pay (4 metadata fields)': ['createPayment', () => fresh(() => ({}))],
    'Pay with a reference and a customer': [
      'createPayment',
      () => fresh(() => ({ reference: randomUUID(), customer: 'cus_1' })),
    ],
    Capture: ['capturePayment', () => each(made(manual), (payment) => post(payment, 'capture'))],
    Cancel: ['cancelPayment', () => each(made(manual), (payment) => post(payment, 'cancel'))],
    Redact: ['redactPayment', () => each(made(), (payment) => post(payment, 'redact'))],
    Read: ['getPayment', () => each(made(), ({ id }) => on(id, get('/')))],
    'Webhook with no news': [
      'stripeWebhook',
      () => each(made(), (payment) => webhookEvent(eventAbout(intentOf(payment)))),
    ],
    'Thin webhook with news': [
      'stripeWebhook',
      () => each(made(manual), (payment) => webhookEvent(thinEventAbout(captured(payment)))),
    ],
    'Refund (after 10 refunds)': [
      'createRefund',
      () => refunded().then((payment) => times(EVENTS, () => post(payment, 'refunds', { amount: 1 }, user))),
    ],
    'List refunds (10)': ['listAllRefunds', () => same(get(`/refunds?${limit}`, user))],
    'List payments (10)': ['listPayments', () => listed('')],
    "List a customer's payments (10)": ['listPayments', () => listed('&customer=cus_1')],
  };
}

export async function routes(backend) {
  const [payer, refunder] = await Promise.all(
    ['createPayment', 'createRefund'].map((name) => startInstance(deployed(name), backend)),
  );
  const sendTo = (instance, name) => async (events) => {
    const records = [];
    for (const event of routed(name, events)) records.push(JSON.parse((await instance.run([event])).response.body));
    return records;
  };
  // Lists that need the newer indexes open once the migration has seen the whole table.
  await withInstance(deployed('reconcile'), backend, (instance) => instance.run([{ task: 'migrate' }]));

  const rows = {};
  const world = {
    pay: sendTo(payer, 'createPayment'),
    refund: sendTo(refunder, 'createRefund'),
    ledger: backend.ledger,
  };
  for (const scale of [1, 10]) {
    for (const [label, [name, makeEvents]] of Object.entries(casesFor(world, scale))) {
      const { coldMs, warmMs, cpuMs, calls } = await measure(name, routed(name, await makeEvents()), backend);
      rows[label] ??= { '': label, 'Calls: DynamoDB, Stripe': calls, 'Cold, ms': coldMs };
      rows[label][scale === 1 ? 'Warm, ms / CPU ms' : 'Ten times the size'] = `${warmMs} / ${cpuMs}`;
    }
  }
  await Promise.all([payer.stop(), refunder.stop()]);
  printTable('Every route', Object.values(rows));
}

const measure = (name, events, backend) =>
  withInstance(deployed(name), backend, async (instance) => {
    const cold = await backend.withDelays(() => instance.run(events.splice(0, 1)));
    await instance.run(events.splice(0, WARM_UP));
    const warm = await backend.withDelays(() => instance.run(events.splice(0, TIMED)));
    const { dynamoDB, stripe } = await backend.callsDuring(() => instance.run(events));
    const [coldMs, warmMs, cpuMs] = [cold.latenciesMs[0], median(warm.latenciesMs), warm.cpuMs].map(rounded);
    return { coldMs, warmMs, cpuMs, calls: `${dynamoDB.length}, ${stripe.length}` };
  });
