import { randomUUID } from 'node:crypto';
import { beforeEach, describe, expect, test } from 'vitest';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';
import { CHARGE, CREATE } from '../support/service.js';
import { stripeError } from '../support/stripe-model.js';

// Payments whose outcome is not known. Stripe's lists are down throughout, because nothing here may need them.
const service = useDeployment();
const DECLINED = 'pm_card_visa_chargeDeclined';
let key;
beforeEach(() => {
  key = randomUUID();
  service.ledger.areListsDown = true;
});
const pay = (fields = {}, api = service.api) => api.pay(key, { ...ORDER, description: key, reference: key, ...fields });
const payAgain = () => service.api.pay(undefined, { ...ORDER, description: key, reference: key });
const intents = () => service.ledger.intents.filter(({ description }) => description === key);
const charges = () => intents().filter(({ status }) => status === 'succeeded');
const now = async (id) => (await service.api.get(`/payments/${id}`)).json;
const finishLate = () => service.ledger.deferred.pop()();
const isCancel = ({ operation }) => operation.endsWith('/cancel');

/** The id of a payment whose confirm met one of the model's server errors. */
async function inDoubt(fault, fields) {
  service.ledger.serverErrors.push(fault);
  const { json } = await pay(fields);
  expect(json).toMatchObject({ status: 503, outcome: 'unknown' });
  return json.paymentId;
}

describe.each(['instead', 'after', 'later', 'halfway', 'delayed'])('after a server error (%s)', (fault) => {
  test.each([0, 25, -25])('a retry %i hours on pays once, with the keys forgotten', async (hours) => {
    const id = await inDoubt(fault);
    service.pass(hours * HOUR);
    if (hours !== 0) service.ledger.forgetKeys();
    const { json } = await pay();
    service.ledger.deferred.pop()?.();
    expect([json, intents()]).toMatchObject([
      { id, status: 'succeeded' },
      [{ id: json.providerId, amount_received: 1999 }],
    ]);
    service.pass(-hours * HOUR);
  });

  test('a cancel is final at once, and the order is paid once', async () => {
    const id = await inDoubt(fault);
    const hasCharged = fault === 'after';
    expect((await service.api.cancel(id)).status).toBe(hasCharged ? 400 : 200);
    service.ledger.deferred.pop()?.();
    expect((await pay()).json.status).toBe(hasCharged ? 'succeeded' : 'canceled');
    expect([(await payAgain()).status, charges().length]).toEqual([hasCharged ? 409 : 201, 1]);
  });
});

test('it can be read, is listed, holds its reference, and has no event', async () => {
  const id = await inDoubt('instead', { metadata: { cart: '7' } });
  const payment = await now(id);
  expect(payment).toMatchObject({
    status: 'unresolved',
    amount: 1999,
    providerId: intents()[0].id,
    metadata: { cart: '7' },
  });
  expect((await service.api.get(`/payments?reference=${key}`)).json.data).toEqual([payment]);
  service.stripeFaults.calls.length = 0;
  expect((await payAgain()).json).toMatchObject({ code: 'reference_in_use', paymentId: id });
  expect((await pay({ amount: 2000 })).json).toMatchObject({ status: 422, outcome: 'unknown', paymentId: id });
  await service.api.send('POST', `/payments/${id}/refunds`, { key: randomUUID() });
  expect(service.stripeFaults.calls.filter(({ operation }) => operation.startsWith('POST'))).toEqual([]);
  expect((await service.records()).find((record) => record.id === id)).not.toHaveProperty('event');
});

test('a confirm keeps its key until Stripe has stored a 500 under it', async () => {
  for (const fault of ['delayed', 'instead']) await inDoubt(fault);
  // This time the note that the key is spent is lost, so the next attempt finds that out from Stripe.
  service.storeFaults.inject('down', { on: ({ body }) => body.includes('"spentKeys":{"N":"2"}') });
  await inDoubt('instead');
  service.storeFaults.heal();
  expect((await pay()).status).toBe(201);
  const keys = service.stripeFaults.calls.filter(CHARGE).map(({ headers }) => headers['idempotency-key'].at(-1));
  expect(keys).toEqual(['1', '1', '2', '2', '3']);
  service.ledger.deferred.length = 0;
});

test('a payment that waits for its shopper is never confirmed again', async () => {
  const fields = { paymentMethod: 'pm_card_authenticationRequired' };
  await inDoubt('after', fields);
  expect((await pay(fields)).json).toMatchObject({ status: 'requires_action', nextAction: expect.any(Object) });
  expect(intents()[0].confirms).toHaveLength(1);
});

test("a restricted key that may not read Stripe's ledger still settles it", async () => {
  await inDoubt('after');
  service.ledger.readErrors.push(stripeError(403, { message: 'This key may not read charges.' }));
  expect([(await pay()).json.status, service.stripeReads().at(-1).url]).toEqual([
    'succeeded',
    expect.not.stringContaining('expand'),
  ]);
});

describe('with no intent yet', () => {
  test.each([
    ['a 500', () => service.ledger.serverErrors.push({ when: 'after', on: 'create' }) && service.api],
    ['a missing secret', () => service.deploy({ secretKey: undefined })],
  ])('after %s, a cancel needs no call to Stripe, and stops the retry', async (_name, failingApi) => {
    const { paymentId } = (await pay({}, failingApi())).json;
    service.stripeFaults.calls.length = 0;
    expect((await service.api.cancel(paymentId)).json).toMatchObject({ status: 'canceled', providerId: null });
    expect([(await pay()).json.status, service.stripeFaults.calls]).toEqual(['canceled', []]);
    expect((await payAgain()).status).toBe(201);
  });

  test('a cancel that comes first keeps the retry from storing its intent', async () => {
    service.ledger.serverErrors.push({ when: 'instead', on: 'create' });
    const { paymentId } = (await pay()).json;
    const held = service.stripeFaults.inject('holdReply', { on: CREATE });
    const retry = pay();
    await held.hit;
    await service.api.cancel(paymentId);
    held.release();
    expect([(await retry).json.status, intents()[0].confirms]).toEqual(['canceled', []]);
  });

  test('a create that Stripe refuses on the retry is a 400, and frees the order', async () => {
    service.ledger.earlyErrors.push({ ...stripeError(429, {}), on: 'create' });
    expect([(await pay({ customer: 'cus_unknown' })).status, (await pay({ customer: 'cus_unknown' })).status]).toEqual([
      503, 400,
    ]);
    expect((await payAgain()).status).toBe(201);
  });

  test.each(['recorded', 'not recorded'])('a spare intent that is canceled changes nothing (%s)', async (state) => {
    if (state === 'recorded') service.ledger.serverErrors.push({ when: 'after', on: 'create' });
    else service.storeFaults.inject('down', { on: 'TransactWriteItems' });
    await pay();
    service.storeFaults.heal();
    const spare = service.ledger.cancel(intents()[0].id);
    await service.api.notify(spare);
    const id = await inDoubt('instead');
    await service.api.notify(spare);
    expect([(await now(id)).status, (await pay()).json.status]).toEqual(['unresolved', 'succeeded']);
  });
});

describe('a decline while another confirm is on its way', () => {
  test('is final only once the intent is canceled, and its 402 survives that', async () => {
    const id = await inDoubt('later');
    service.ledger.bankAnswers.push(DECLINED);
    service.stripeFaults.inject('down', { on: isCancel });
    expect([(await pay()).status, (await payAgain()).status]).toEqual([503, 409]);
    service.stripeFaults.heal();
    await service.api.notify(service.ledger.cancel(intents()[0].id));
    expect((await pay()).json).toMatchObject({ status: 402, declineCode: 'generic_decline', paymentId: id });
    await service.api.notify(intents()[0]);
    finishLate();
    expect([(await now(id)).status, (await payAgain()).status, charges().length]).toEqual(['failed', 201, 1]);
  });

  test('gives way to that confirm if it comes before the cancel', async () => {
    await inDoubt('later');
    service.ledger.bankAnswers.push(DECLINED);
    const cancel = service.stripeFaults.inject('hold', { on: isCancel });
    const retry = pay();
    await cancel.hit;
    finishLate();
    cancel.release();
    expect([(await retry).json, (await payAgain()).status]).toMatchObject([
      { status: 'succeeded', decline: null },
      409,
    ]);
  });

  test('frees nothing through its webhook', async () => {
    await inDoubt('later');
    service.ledger.bankAnswers.push(DECLINED);
    await inDoubt('after');
    await service.api.notify(intents()[0]);
    expect((await payAgain()).status).toBe(409);
    finishLate();
    expect([(await pay()).json.status, charges().length]).toEqual(['succeeded', 1]);
  });

  test('cancels the intent of a bank payment too', async () => {
    const fields = { paymentMethod: 'pm_bank_processing' };
    const id = await inDoubt('later', fields);
    await pay(fields);
    await service.api.notify(service.ledger.setStatus(intents()[0].id, 'requires_payment_method'));
    finishLate();
    expect([(await now(id)).status, intents()[0].status, (await payAgain()).status]).toEqual([
      'failed',
      'canceled',
      201,
    ]);
  });
});

test('the decline of the only confirm needs no cancel, even if its webhook comes first', async () => {
  const held = service.stripeFaults.inject('holdReply', { on: CHARGE });
  const response = pay({ paymentMethod: DECLINED });
  await held.hit;
  await service.api.notify(intents()[0]);
  held.release();
  expect([(await response).status, service.stripeFaults.calls.length]).toEqual([402, 2]);
});

test('an authorization that a cancel voids is not given to the request that made it', async () => {
  const confirm = service.stripeFaults.inject('holdReply', { on: CHARGE });
  const response = pay({ captureMethod: 'manual' });
  await confirm.hit;
  const authorized = { ...intents()[0] };
  const cancel = service.stripeFaults.inject('hold', { on: isCancel });
  const canceled = service.api.cancel(authorized.metadata.idempotent_payments_payment);
  await cancel.hit;
  await service.api.notify(authorized);
  confirm.release();
  expect((await response).json.status).toBe('canceled');
  cancel.release();
  expect((await canceled).status).toBe(200);
});

test.each(['webhook', 'reconciler'])(
  'a charge on a canceled intent is recorded by the %s, with an alarm',
  async (way) => {
    const id = await inDoubt('instead');
    await service.api.cancel(id);
    const { json: second } = await payAgain();
    const broken = service.ledger.setStatus(intents()[0].id, 'succeeded');
    service.ledger.areListsDown = false;
    if (way === 'reconciler') service.pass(25 * HOUR);
    await (way === 'webhook' ? service.api.notify(broken) : service.api.reconcile());
    expect((await now(id)).status).toBe('succeeded');
    expect(service.api.logs().find(({ DuplicateCharges }) => DuplicateCharges)).toMatchObject({
      id: second.id,
      duplicateProviderId: broken.id,
    });
    expect((await service.api.get(`/payments?reference=${key}`)).json.data).toHaveLength(2);
  },
);

describe.each(['the reconciler', 'the next key'])('when nobody retries, %s settles it', (who) => {
  test.each([
    ['later', {}, 'canceled', 201],
    ['after', {}, 'succeeded', 409],
    ['after', { captureMethod: 'manual' }, 'authorized', 409],
    ['after', { paymentMethod: DECLINED }, 'failed', 201],
    ['after', { paymentMethod: 'pm_card_authenticationRequired' }, 'canceled', 201],
  ])('a 500 (%s) for %j ends as %s', async (fault, fields, status, nextStatus) => {
    const id = await inDoubt(fault, fields);
    const settle = () => (who === 'the reconciler' ? service.api.settle() : payAgain());
    service.pass(14 * MINUTE);
    await settle();
    expect((await now(id)).status).toBe('unresolved');
    service.pass(2 * MINUTE);
    const next = await settle();
    service.ledger.deferred.pop()?.();
    expect([(await now(id)).status, (next ?? (await payAgain())).status]).toEqual([status, nextStatus]);
    expect(intents()[0].confirms).toHaveLength(1);
  });
});

test('a cancel that got a 503 is finished by the reconciler', async () => {
  const { json } = await pay({ captureMethod: 'manual' });
  service.ledger.serverErrors.push('instead');
  expect((await service.api.cancel(json.id)).status).toBe(503);
  service.pass(2 * MINUTE);
  await service.api.settle();
  expect([(await now(json.id)).status, intents()[0].status]).toEqual(['canceled', 'canceled']);
});

test('a cancel that comes too late for a bank payment leaves it to go on', async () => {
  const { json } = await pay({ paymentMethod: 'pm_bank_processing', captureMethod: 'manual' });
  expect((await service.api.cancel(json.id)).json.detail).toContain('processing');
  await service.api.notify(service.ledger.setStatus(json.providerId, 'requires_capture'));
  service.pass(2 * MINUTE);
  await service.api.settle();
  expect((await now(json.id)).status).toBe('authorized');
});

test.each(['pm_unknown', 'pm_unusable', 'pm_unusableSilently'])(
  '%s is a 400 and a failed payment, after doubt too',
  async (paymentMethod) => {
    for (const isInDoubt of [false, true]) {
      key = randomUUID();
      service.stripeFaults.inject('down', { on: CHARGE, times: isInDoubt ? 2 : 0 });
      if (isInDoubt) await pay({ paymentMethod });
      const { json } = await pay({ paymentMethod });
      expect(json).toMatchObject({ status: 400, code: 'invalid_request', providerRequestId: expect.any(String) });
      await service.api.notify(intents()[0]);
      expect([(await now(json.paymentId)).status, (await payAgain()).status]).toEqual(['failed', 201]);
    }
  },
);

test('Retry-After stays short for a key that has only waited for its reference', async () => {
  const order = { ...ORDER, reference: randomUUID(), captureMethod: 'manual' };
  const [{ json: holder }, waiting] = [await service.api.pay(undefined, order), randomUUID()];
  for (let polls = 0; polls < 8; polls++) expect((await service.api.pay(waiting, order)).status).toBe(409);
  await service.api.cancel(holder.id);
  service.stripeFaults.inject('down');
  const { status, headers } = await service.api.pay(waiting, order);
  expect([status, Number(headers.get('retry-after')) < 60]).toEqual([503, true]);
});

test('Retry-After grows with the age of the operation, which then raises the alarm', async () => {
  service.stripeFaults.inject('down');
  const waits = [];
  for (const passedMs of [0, MINUTE, HOUR]) {
    service.pass(passedMs);
    waits.push(Number((await pay()).headers.get('retry-after')));
  }
  expect([waits[0] < waits[1], waits[1] < waits[2], waits[2], service.api.total('StuckOutcomes')]).toEqual([
    true,
    true,
    60,
    1,
  ]);
});
