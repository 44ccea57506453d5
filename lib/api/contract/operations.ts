import { KEY_HEADER } from '../../shared/key-header.js';
import type { RouteName } from './definition.js';
import type { ProblemCode } from './responses.js';

// Each route as the OpenAPI document describes it.

export const PAGE_LIMITS = { default: 10, max: 100 } as const;

export const ref = (name: string) => ({ $ref: `#/components/schemas/${name}` });
export const jsonOf = (schema: object) => ({ 'application/json': { schema } });
export const text = (description: string) => ({ description, schema: { type: 'string' } });
const header = (name: string, description: string) => ({ name, in: 'header', required: true, ...text(description) });
const query = (name: string, description: string) => ({ name, in: 'query', ...text(description) });

const KEY = header(
  KEY_HEADER,
  'One key for each thing that you mean to do, kept across its retries. Use `newIdempotencyKey()` from the client, or make `ik_<epoch milliseconds in 12 hex digits>_<32 random hex digits>`: the server refuses such a key once it may have forgotten it. Any other text of at most 255 printable ASCII characters is a new request after the TTL.',
);
const ID = { name: 'id', in: 'path', required: true, ...text("The payment's id.") };
const PAGING = [
  {
    name: 'limit',
    in: 'query',
    schema: { type: 'integer', minimum: 1, maximum: PAGE_LIMITS.max, default: PAGE_LIMITS.default },
  },
  query('cursor', "The previous page's `nextCursor`."),
];
const DATES = [
  query('createdFrom', 'A UTC day or month, a moment with its zone, or Unix seconds. It is included.'),
  query('createdTo', 'The same. All of a day or a month is included, and a moment is not.'),
];

const KEY_FORM_PROBLEMS = ['idempotency_key_missing', 'idempotency_key_invalid'] as const;
const PROVIDER_PROBLEMS = ['provider_unavailable', 'outcome_unknown'] as const;
const KEYED_PROBLEMS = [
  ...KEY_FORM_PROBLEMS,
  ...PROVIDER_PROBLEMS,
  ...(['idempotency_key_in_use', 'idempotency_key_reused', 'idempotency_key_expired', 'timed_out'] as const),
  ...(['write_conflict', 'request_too_large', 'unsupported_media_type'] as const),
];

export interface OperationDetails {
  readonly summary: string;
  readonly parameters: readonly object[];
  readonly requestBody?: object;
  readonly success: readonly [status: 200 | 201, schema: object];
  readonly problems: readonly ProblemCode[];
}

export const OPERATIONS: Record<RouteName, OperationDetails> = {
  createPayment: {
    summary: 'Take a payment. A 201 does not mean paid: read `status`.',
    parameters: [KEY],
    requestBody: { required: true, content: jsonOf(ref('NewPayment')) },
    success: [201, ref('Payment')],
    problems: [...KEYED_PROBLEMS, 'payment_declined', 'reference_in_use'],
  },
  getPayment: {
    summary: 'Read a payment as it is now.',
    parameters: [ID],
    success: [200, ref('Payment')],
    problems: ['payment_not_found'],
  },
  listPayments: {
    summary: 'List payments, newest first.',
    parameters: [
      query('reference', 'Only payments for this order id.'),
      query('customer', "Only this customer's payments."),
      query('providerId', "Only the payment with this id of Stripe's."),
      ...DATES,
      ...PAGING,
    ],
    success: [200, ref('PaymentPage')],
    problems: ['list_not_ready'],
  },
  capturePayment: {
    summary: 'Take the money of an authorized payment, in part or in full.',
    parameters: [ID, KEY],
    requestBody: { required: false, content: jsonOf(ref('NewCapture')) },
    success: [200, ref('Payment')],
    problems: [...KEYED_PROBLEMS, 'payment_declined', 'payment_not_found'],
  },
  cancelPayment: {
    summary: 'Make sure that a payment never takes money. It also takes the `paymentId` of a 503.',
    parameters: [ID, KEY],
    success: [200, ref('Payment')],
    problems: [...KEYED_PROBLEMS, 'payment_not_found'],
  },
  redactPayment: {
    summary:
      "Remove a payment's description, metadata, e-mail address and customer, and its refunds' metadata, for good.",
    parameters: [ID, KEY],
    success: [200, ref('Payment')],
    problems: [...KEYED_PROBLEMS, 'payment_not_found'],
  },
  createRefund: {
    summary: 'Refund a payment, in part or whatever is left.',
    parameters: [ID, KEY],
    requestBody: { required: false, content: jsonOf(ref('NewRefund')) },
    success: [201, ref('Refund')],
    problems: [
      ...KEYED_PROBLEMS,
      'refund_exceeds_payment',
      'reference_in_use',
      'payment_declined',
      'payment_not_found',
    ],
  },
  listRefunds: {
    summary: "List a payment's refunds, newest first.",
    parameters: [ID, ...PAGING],
    success: [200, ref('RefundPage')],
    problems: ['payment_not_found'],
  },
  listAllRefunds: {
    summary: 'List the refunds of all payments, newest first.',
    parameters: [...DATES, ...PAGING],
    success: [200, ref('RefundPage')],
    problems: ['list_not_ready'],
  },
  inspectKey: {
    summary: 'Say what became of a key. Runs nothing.',
    parameters: [KEY],
    success: [200, ref('KeyStatus')],
    problems: [...KEY_FORM_PROBLEMS, 'idempotency_key_not_found'],
  },
  stripeWebhook: {
    summary: "Take one of Stripe's events.",
    parameters: [header('Stripe-Signature', "Stripe's signature of the raw body.")],
    requestBody: { required: true, content: jsonOf({ type: 'object' }) },
    success: [200, { type: 'object', properties: { received: { const: true } } }],
    problems: [...PROVIDER_PROBLEMS, 'webhook_signature_invalid', 'webhook_not_configured'],
  },
};
