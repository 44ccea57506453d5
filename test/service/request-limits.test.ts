import { describe, expect, test } from 'vitest';
import { toPaymentOrder } from '../../lib/payments/domain/order.js';
import { validatePaymentRequest, validateRefundRequest } from '../../lib/payments/domain/requests.js';

// Both sides of each limit. payments.test.ts shows that a refusal is a 400 which reaches no provider.
const ORDER = { amount: 1999, currency: 'usd', paymentMethod: 'pm_card_visa' };
const names = (length) => ({ ...Array.from({ length }, () => 'x') });
const faultOf = (validate, request) => validate({ kind: 'valid', request }).rejection?.detail;

describe.each([
  [
    'a payment',
    (fields) => faultOf(validatePaymentRequest, { ...ORDER, ...fields }),
    [
      ['amount', 1, 0],
      ['amount', 999_999_999_999, 1e12],
      ['paymentMethod', 'p'.repeat(255), 'p'.repeat(256)],
      ['paymentMethod', 'pm_1', null],
      ['confirmationToken', null, 'ctoken_1'],
      ['customer', 'cus_1', 'cus_1/sources'],
      ['customer', 'cus_1', '../cus_1'],
      ['reference', '😀'.repeat(200), 'r'.repeat(201)],
      ['reference', 'order 1', 'order 1 '],
      ['reference', '0', ''],
      ['setupFutureUsage', 'off_session', 'always'],
      ['setupFutureUsage', 'on_session', ''],
      ['receiptEmail', 'ann@shop.example', 'Ann ann@shop.example'],
      ['receiptEmail', 'ann@shop.example', 'ann@shop.example (Ann)'],
      ['statementDescriptorSuffix', 's'.repeat(22), 's'.repeat(23)],
      ['metadata', names(47), names(48)],
      ['metadata', names(46), names(47), { reference: 'order-1' }],
      ['metadata', { ['n'.repeat(40)]: 'v'.repeat(500) }, { '': 'v' }],
      ['metadata', { constructor: 'v' }, JSON.parse('{"__proto__": "v"}')],
      ['amountUnit', 'stripe', null, { currency: 'ISK' }],
    ],
  ],
  [
    'a refund',
    (fields) => faultOf(validateRefundRequest, fields),
    [
      ['amount', undefined, null],
      ...['duplicate', 'fraudulent', 'requested_by_customer'].map((reason) => ['reason', reason, 'other']),
      ['metadata', names(46), names(47)],
      ['metadata', names(45), names(46), { reference: 'return-1' }],
    ],
  ],
])('%s', (_name, faultWith, limits) => {
  test.each(limits)('has a limit on %s (%#)', (field, accepted, refused, beside = {}) => {
    expect(faultWith({ ...beside, [field]: accepted })).toBeUndefined();
    expect(faultWith({ ...beside, [field]: refused })).toMatch(new RegExp(`^${field}: \\w`));
  });
});

describe("the provider's order", () => {
  const address = { tenant: 'tenant', paymentId: 'pay_1', id: 'pay_1' };
  const OPTIONAL = {
    confirmationToken: 'ctoken_1',
    customer: 'cus_1',
    offSession: true,
    setupFutureUsage: 'off_session',
    returnUrl: 'https://shop.example/thanks',
    receiptEmail: 'ann@shop.example',
    statementDescriptorSuffix: 'SOCKS',
    description: 'Socks',
  };

  test('has every field that the caller gave', () => {
    const request = { ...ORDER, ...OPTIONAL, captureMethod: 'manual', reference: 'order-1', metadata: { a: 'b' } };
    expect(toPaymentOrder({ ...request, currency: 'USD' }, 'first', address)).toMatchObject(request);
  });

  test('leaves out what is null or empty', () => {
    const nulls = Object.fromEntries(Object.keys(OPTIONAL).map((name) => [name, null]));
    const request = { ...ORDER, ...nulls, description: '', statementDescriptorSuffix: '', metadata: { a: '' } };
    const { metadata, ...order } = toPaymentOrder(request, 'first', address);
    expect(order).toEqual({ ...ORDER, captureMethod: 'automatic', reference: null });
    expect(metadata).not.toHaveProperty('a');
  });
});
