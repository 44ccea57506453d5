import { type HttpResponse, KEY_PROBLEMS, type ProblemKind, problemResponse } from '../../idempotency/internal.js';

const final = (status: number, title: string, detail: string) => ({ status, title, detail, retryable: false });
const transient = (status: number, title: string, cause: string) => ({
  status,
  title,
  detail: `${cause} Send the request again with the same key.`,
  retryable: true,
});

/** Every error that the API gives. */
export const PROBLEMS = {
  ...KEY_PROBLEMS,
  invalid_request: final(400, 'Invalid request', 'The request is not valid.'),
  refund_exceeds_payment: final(400, 'Refund exceeds payment', 'The amount is more than is left to refund.'),
  webhook_signature_invalid: final(
    400,
    'Invalid signature',
    'The Stripe-Signature header is missing, wrong or too old.',
  ),
  payment_declined: final(402, 'Payment declined', 'The payment was declined.'),
  webhook_not_configured: final(403, 'Webhooks refused', 'This deployment has no Stripe webhook secret.'),
  payment_not_found: final(
    404,
    'Payment not found',
    "You have no payment with this id. If an error gave you the id, resend the request that got that error, with its key. To find a payment by the provider's id, use GET /payments?providerId=.",
  ),
  idempotency_key_not_found: final(
    404,
    'Key not found',
    'This key is unused or expired. If it is expired, its request may have been paid: look for the payment before you send it again.',
  ),
  reference_in_use: final(
    409,
    'Reference in use',
    'Another payment has this reference, and it has taken money or still can. This request did nothing. Read the payment that paymentId names. If it has not succeeded, you can cancel it and then pay in another way.',
  ),
  request_too_large: final(413, 'Request too large', 'The body is too large.'),
  unsupported_media_type: final(415, 'Unsupported media type', 'The Content-Type header must be application/json.'),
  internal_error: transient(500, 'Internal error', 'The server failed, so the outcome is unknown.'),
  provider_unavailable: transient(
    503,
    'Provider unavailable',
    'The payment provider gave no usable response, so the outcome is unknown.',
  ),
  outcome_unknown: transient(
    503,
    'Outcome not known yet',
    'The payment provider failed, and did not say what it had done.',
  ),
  list_not_ready: {
    status: 503,
    title: 'List not ready',
    retryable: true,
    detail: 'Records from before the upgrade are still being added to this list. Ask again shortly.',
  },
} as const satisfies Record<string, ProblemKind>;

export const REFUND_REFERENCE_IN_USE =
  'Another refund of this payment has this reference, and it has given money back or still can. This request did nothing. refundId names that refund.';

export type ProblemCode = keyof typeof PROBLEMS;

export const problem = (code: ProblemCode, members?: { detail?: string } & Record<string, unknown>): HttpResponse =>
  problemResponse(code, PROBLEMS[code], members);

export const json = (statusCode: number, body: unknown, headers?: Record<string, string>): HttpResponse => ({
  statusCode,
  headers: { 'Content-Type': 'application/json', ...headers },
  body: JSON.stringify(body),
});
