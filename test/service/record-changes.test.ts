import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import {
  changeOf,
  disputeChange,
  hasDispute,
  isUpToDate,
  newPayment,
  newRefund,
  paymentChange,
  refundChange,
} from '../../lib/payments/domain/changes.js';
import { captureLabels, labelledAddress, withLabels } from '../../lib/payments/domain/labels.js';
import { refundedTotal } from '../../lib/payments/domain/model.js';
import { hexTime } from '../../lib/shared/ids.js';

// What the provider's news does to a record, in the states that are slow to reach through the API.
const [MINUTE, HOUR, DAY] = [60_000, 3600_000, 86400_000];
const NOW_MS = Date.UTC(2027, 0, 1);
const TENANT = 't'.repeat(22);
const DECLINE = { code: 'card_declined', message: 'No.' };
const ORDER = { amount: 1000, currency: 'usd', captureMethod: 'automatic', reference: null };
const RECORDED = { version: 1, revision: 2, providerId: 'provider_1' };

beforeEach(() => {
  vi.spyOn(Date, 'now').mockReturnValue(NOW_MS);
});
afterEach(() => vi.restoreAllMocks());

const idOf = (prefix, ageMs = 0) => `${prefix}_${hexTime(NOW_MS - ageMs)}${'0'.repeat(20)}`;

function payment(status, fields = {}, ageMs = 0) {
  const id = idOf('pay', ageMs);
  return newPayment({ tenant: TENANT, paymentId: id, id }, { ...ORDER, ...RECORDED, status, ...fields }, false);
}

const refund = (status, fields = {}, ageMs = 0) =>
  newRefund(payment('succeeded'), idOf('re', ageMs), { amount: 100, ...RECORDED, status, ...fields });

/** The provider's view of such a payment. */
const intent = (status, fields = {}) => ({ ...payment(status), ...fields });

describe('the next check', () => {
  const waitOf = (record) => {
    const { checkAtMs } = changeOf(record, {}).record;
    return checkAtMs === undefined ? 'never' : checkAtMs - NOW_MS;
  };
  const disputed = (...statuses) =>
    payment('succeeded', { disputes: statuses.map((status) => ({ status })) }, 90 * DAY);
  const canceledInDoubt = (fields, ageMs = HOUR) => payment('canceled', { ending: 'canceled', ...fields }, ageMs);

  test.each([
    ['a payment whose cancel has begun', payment('authorized', { ending: 'canceled' }, DAY), MINUTE],
    ['an unresolved payment', payment('unresolved', {}, DAY), 15 * MINUTE],
    ['an unresolved refund', refund('unresolved', {}, DAY), 15 * MINUTE],
    ['a payment that waits for its bank', payment('processing', {}, 2 * HOUR), HOUR],
    ['the same after 10 days', payment('processing', {}, 10 * DAY), 2 * DAY],
    ['the same after 40 days', payment('processing', {}, 40 * DAY), 20 * DAY],
    ['one made by a clock that is ahead', payment('processing', {}, -HOUR), 0],
    ['a failed payment that its shopper can still pay', payment('failed', { confirmable: true }, 2 * HOUR), HOUR],
    ['a declined payment', payment('failed', {}, HOUR), 'never'],
    ['a payment that succeeded', payment('succeeded', {}, HOUR), 'never'],
    ['an old payment with one open dispute', disputed('won', 'under_review'), DAY],
    ['one whose disputes are all closed', disputed('won', 'lost', 'warning_closed', 'prevented'), 'never'],
    ['a payment canceled while its confirm was in doubt', canceledInDoubt({}), 23 * HOUR],
    ['the same after that check', canceledInDoubt({}, DAY), 'never'],
    ['one canceled before it had an intent', canceledInDoubt({ providerId: null }), 'never'],
    ['one canceled after it was resolved', canceledInDoubt({ version: 2 }), 'never'],
    ['a refund that succeeded and can still bounce', refund('succeeded', {}, 34 * DAY), 2 * DAY],
    ['one that is too old to bounce', refund('succeeded', {}, 36 * DAY), 'never'],
    ['a pending refund, however old', refund('pending', {}, 36 * DAY), 18 * DAY],
    ['a failed refund', refund('failed', {}, HOUR), 'never'],
  ])('of %s', (_name, record, waitMs) => {
    expect(waitOf(record)).toBe(waitMs);
  });
});

describe("the provider's object", () => {
  const cleared = { isUnconfirmed: true };

  test.each([
    ['a new status', payment('processing'), intent('succeeded')],
    ['a new amount', payment('authorized'), intent('authorized', { amount: 900 })],
    ['another decline', payment('failed', { decline: DECLINE }), intent('failed', { decline: { code: 'expired' } })],
    ['another action', payment('requires_action'), intent('requires_action', { nextAction: { type: 'redirect' } })],
    ['a failure whose reason an edit has cleared', payment('processing'), intent('failed', cleared)],
    ['a success after our cancel', payment('canceled'), intent('succeeded')],
    ['a refund that bounces', refund('succeeded'), refund('failed')],
    ['a refund that we had given up', refund('failed', { providerId: null }), refund('succeeded')],
  ])('is news with %s', (_name, record, seen) => {
    expect(isUpToDate(record, seen)).toBe(false);
  });

  test.each([
    ['the same state', payment('authorized'), intent('authorized')],
    ['any state after a success', payment('succeeded'), intent('processing')],
    ['an earlier state after a cancel', payment('canceled'), intent('authorized')],
    ['the cancel that made a decline final', payment('failed', { ending: 'failed' }), intent('canceled')],
    ['a cleared reason of a known failure', payment('failed', { decline: DECLINE }), intent('failed', cleared)],
    ['the state before its confirm', payment('authorized'), intent('requires_action', cleared)],
    ["a refund's same status", refund('pending'), refund('pending')],
    ["any status after a refund's failure", refund('failed'), refund('succeeded')],
  ])('is no news with %s', (_name, record, seen) => {
    expect(isUpToDate(record, seen)).toBe(true);
  });
});

describe("a payment's change", () => {
  test('to a new status has its event, and marks the version at which that status began', () => {
    const from = payment('processing', { version: 3, statusVersion: 1 });
    expect(paymentChange(from, intent('succeeded', { movedAtMs: NOW_MS - HOUR }))).toMatchObject({
      event: 'payment.succeeded',
      previous: from,
      record: { version: 4, revision: 3, statusVersion: 4, succeededAtMs: NOW_MS - HOUR, successSeenAtMs: NOW_MS },
    });
  });

  test.each([
    ['amount', { amount: 900 }, 'payment.updated', 2],
    ['reference', { metadata: { idempotent_payments_reference: 'order-1' } }, 'payment.updated', 2],
    ['description', { description: 'Socks' }, undefined, 1],
  ])('of its %s alone begins no new status', (_name, fields, event, version) => {
    const change = paymentChange(payment('authorized', { statusVersion: 1 }), intent('authorized', fields));
    expect(change).toMatchObject({ event, record: { version, revision: 3, statusVersion: 1, succeededAtMs: null } });
  });

  test('after its success does not move the time of that success', () => {
    const times = { succeededAtMs: NOW_MS - DAY, successSeenAtMs: NOW_MS - HOUR };
    expect(paymentChange(payment('succeeded', times), intent('succeeded')).record).toMatchObject(times);
  });

  test('keeps the decline and the payment method that our cancel has cleared', () => {
    const kept = { ending: 'failed', decline: DECLINE, paymentMethod: 'pm_1' };
    const { record } = paymentChange(payment('unresolved', kept), intent('canceled'));
    expect(record).toMatchObject({ ...kept, status: 'failed' });
  });

  test('brings no personal data back after a redaction', () => {
    const personal = { customer: 'cus_1', description: 'Socks', receiptEmail: 'a@b.example', metadata: { a: 'b' } };
    const { record } = paymentChange(payment('processing', { isRedacted: true }), intent('succeeded', personal));
    expect([record.customer, record.description, record.receiptEmail, record.metadata]).toEqual([null, null, null, {}]);
  });
});

describe('refunds', () => {
  test('count as refunded only while they have given money back or are about to', () => {
    const amounts = { succeeded: 1, pending: 2, requires_action: 4, failed: 8, canceled: 16, unresolved: 32 };
    expect(refundedTotal(Object.entries(amounts).map(([status, amount]) => refund(status, { amount })))).toBe(7);
  });

  test('have an event for each status', () => {
    expect(refundChange(refund('pending'), refund('failed', { failureReason: 'expired' }))).toMatchObject({
      event: 'refund.failed',
      record: { status: 'failed', failureReason: 'expired', version: 2 },
    });
  });
});

describe('disputes', () => {
  const first = { id: 'du_1', status: 'needs_response', amount: 1000, reason: 'fraudulent' };
  const second = { ...first, id: 'du_2' };
  const seen = ({ id, ...fields }) => ({ providerId: id, ...fields });
  const disputed = payment('succeeded', { disputes: [first, second] });

  test.each([
    [{}, true],
    [{ id: 'du_3' }, false],
    [{ status: 'won' }, false],
    [{ amount: 900 }, false],
  ])('with the change %j, one is known already: %s', (change, isKnown) => {
    expect(hasDispute(disputed, seen({ ...second, ...change }))).toBe(isKnown);
  });

  test.each([0, 1, 2])('news of dispute %i leaves the others as they are', (index) => {
    const news = { ...first, id: `du_${index + 1}`, status: 'lost' };
    expect(disputeChange(disputed, seen(news))).toMatchObject({
      event: 'dispute.lost',
      disputeId: news.id,
      record: { disputes: [first, second].toSpliced(index, 1, news) },
    });
  });
});

describe('labels', () => {
  const address = { tenant: TENANT, paymentId: idOf('pay'), id: idOf('re') };
  const labels = withLabels(null, 'first', address, undefined);

  test.each(['tenant', 'payment', 'refund'])('name no record once that of the %s is edited', (part) => {
    const name = `idempotent_payments_${part}`;
    expect(labelledAddress({ kind: 'refund', metadata: labels })).toEqual(address);
    for (const value of [undefined, `x${labels[name]}`, `${labels[name]}0`, labels[name].slice(0, -1)]) {
      expect(labelledAddress({ kind: 'refund', metadata: { ...labels, [name]: value } }), value).toBeUndefined();
    }
  });

  test("follow the caller's names in one order, whatever order a retry gives them", () => {
    for (const names of ['abc', 'cba', 'bca']) {
      const metadata = withLabels(Object.fromEntries([...names].map((name) => [name, 'x'])), 'first', address);
      expect(Object.keys(metadata)).toEqual(['a', 'b', 'c', ...Object.keys(labels)]);
    }
  });

  test.each([
    [46, {}, false],
    [47, {}, true],
    [45, { reference: 'order-1' }, false],
    [46, { reference: 'order-1' }, true],
    [0, { isRedacted: true }, true],
  ])("of a capture beside %i names and %j push the tenant's out: %s", (length, fields, isPushedOut) => {
    const metadata = { ...Array.from({ length }, () => 'x') };
    const sent = captureLabels(payment('authorized', { metadata, ...fields }), 'operation');
    expect(sent.idempotent_payments_tenant).toBe(isPushedOut ? '' : undefined);
  });
});
