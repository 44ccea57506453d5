import { KEY_HEADER } from '../../shared/key-header.js';
import { PAGE_LIMITS, type QueryParameter, ROUTES, type Route, type RouteName } from './definition.js';
import type { ProblemCode } from './responses.js';

// Each route as the OpenAPI document describes it. Its parameters and its usual problems follow from the route table.

export const text = (description: string) => ({ description, schema: { type: 'string' } });
const required = (name: string, place: string, about: string) => ({ name, in: place, required: true, ...text(about) });

const KEY =
  'One key for each thing that you mean to do, kept across its retries. Use `newIdempotencyKey()` from the client, or make `ik_<epoch milliseconds in 12 hex digits>_<32 random hex digits>`: the server refuses such a key once it may have forgotten it. Any other text of at most 255 printable ASCII characters is a new request after the TTL.';
const QUERY: Record<QueryParameter, object> = {
  limit: { schema: { type: 'integer', minimum: 1, maximum: PAGE_LIMITS.max, default: PAGE_LIMITS.default } },
  cursor: text("The previous page's `nextCursor`."),
  reference: text('Only payments for this order id.'),
  customer: text("Only this customer's payments."),
  providerId: text("Only the payment with this id of Stripe's."),
  createdFrom: text('A UTC day or month, a moment with its zone, or Unix seconds. It is included.'),
  createdTo: text('The same. All of a day or a month is included, and a moment is not.'),
};

const KEY_FORM_PROBLEMS = ['idempotency_key_missing', 'idempotency_key_invalid'] as const;
const PROVIDER_PROBLEMS = ['provider_unavailable', 'outcome_unknown'] as const;
const KEYED_PROBLEMS = [
  ...KEY_FORM_PROBLEMS,
  ...PROVIDER_PROBLEMS,
  ...(['idempotency_key_in_use', 'idempotency_key_reused', 'idempotency_key_expired', 'timed_out'] as const),
  ...(['write_conflict', 'request_too_large', 'unsupported_media_type'] as const),
];
const COMMON_PROBLEMS = [
  'invalid_request',
  'idempotency_tenant_unknown',
  'internal_error',
  'store_unavailable',
] as const;

/** `takes` and `gives` name schemas. */
interface Details {
  readonly summary: string;
  readonly takes?: string;
  readonly gives: string;
  readonly problems?: readonly ProblemCode[];
}

const OPERATIONS: Record<RouteName, Details> = {
  createPayment: {
    summary: 'Take a payment. A 201 does not mean paid: read `status`.',
    takes: 'NewPayment',
    gives: 'Payment',
    problems: ['payment_declined', 'reference_in_use'],
  },
  getPayment: { summary: 'Read a payment as it is now.', gives: 'Payment' },
  listPayments: { summary: 'List payments, newest first.', gives: 'PaymentPage', problems: ['list_not_ready'] },
  capturePayment: {
    summary: 'Take the money of an authorized payment, in part or in full.',
    takes: 'NewCapture',
    gives: 'Payment',
    problems: ['payment_declined'],
  },
  cancelPayment: {
    summary: 'Make sure that a payment never takes money. It also takes the `paymentId` of a 503.',
    gives: 'Payment',
  },
  redactPayment: {
    summary:
      "Remove a payment's description, metadata, e-mail address and customer, and its refunds' metadata, for good.",
    gives: 'Payment',
  },
  createRefund: {
    summary: 'Refund a payment, in part or whatever is left.',
    takes: 'NewRefund',
    gives: 'Refund',
    problems: ['refund_exceeds_payment', 'reference_in_use', 'payment_declined'],
  },
  listRefunds: { summary: "List a payment's refunds, newest first.", gives: 'RefundPage' },
  listAllRefunds: { summary: 'List all refunds, newest first.', gives: 'RefundPage', problems: ['list_not_ready'] },
  listMovements: {
    summary: 'List each time that money moved, in no order. The dates choose by `at`. It closes no period.',
    gives: 'MovementPage',
    problems: ['list_not_ready'],
  },
  inspectKey: {
    summary: 'Say what became of a key. Runs nothing.',
    gives: 'KeyStatus',
    problems: [...KEY_FORM_PROBLEMS, 'idempotency_key_not_found'],
  },
  stripeWebhook: {
    summary: "Take one of Stripe's events.",
    takes: 'StripeEvent',
    gives: 'Receipt',
    problems: [...PROVIDER_PROBLEMS, 'webhook_signature_invalid', 'webhook_not_configured'],
  },
};

export function detailsOf(name: RouteName) {
  const { method, path, scope, query = [] }: Route = ROUTES[name];
  const isKeyed = method === 'POST' && scope !== null;
  const problems: ProblemCode[] = [...(isKeyed ? KEYED_PROBLEMS : []), ...(OPERATIONS[name].problems ?? [])];
  const parameters: object[] = query.map((each) => ({ name: each, in: 'query', ...QUERY[each] }));
  if (path.includes('{id}')) {
    parameters.unshift(required('id', 'path', "The payment's id."));
    problems.push('payment_not_found');
  }
  if (isKeyed || name === 'inspectKey') parameters.push(required(KEY_HEADER, 'header', KEY));
  if (scope === null) parameters.push(required('Stripe-Signature', 'header', "Stripe's signature of the raw body."));
  return { ...OPERATIONS[name], isKeyed, parameters, problems: [...problems, ...COMMON_PROBLEMS] };
}
