import * as v from 'valibot';
import {
  CAPTURE_METHODS,
  MOVEMENT_TYPES,
  PAYMENT_ID,
  PAYMENT_STATUSES,
  REFUND_ID,
  REFUND_STATUSES,
} from '../../payments/index.js';
import type { KeyStatusJson, MovementJson, PaymentJson, ProblemJson, RefundJson } from './json-types.js';
import { PROBLEMS, type ProblemCode } from './responses.js';

// The responses' shapes, for the OpenAPI document. The compiler holds each to the type that functions and clients use.

const described = <Schema extends v.GenericSchema>(schema: Schema, text: string) => v.pipe(schema, v.description(text));
const integer = v.pipe(v.number(), v.integer());
const time = v.pipe(v.string(), v.isoTimestamp());
const optionalText = v.nullable(v.string());
const paymentId = v.pipe(v.string(), v.regex(PAYMENT_ID));
const refundId = v.pipe(v.string(), v.regex(REFUND_ID));

const disputeSchema = v.object({
  id: v.string(),
  status: described(v.string(), "Stripe's status. With `lost`, the bank has taken the amount back."),
  amount: integer,
  reason: v.string(),
});

export const paymentSchema: v.GenericSchema<PaymentJson> = v.object({
  id: paymentId,
  status: described(
    v.picklist(PAYMENT_STATUSES),
    'Only `succeeded` means paid. With `unresolved`, the outcome is not known yet.',
  ),
  reference: optionalText,
  amount: integer,
  currency: v.string(),
  amountCaptured: described(integer, 'What was taken, before refunds and disputes.'),
  captureMethod: v.picklist(CAPTURE_METHODS),
  amountRefunded: described(
    integer,
    'The sum of the refunds that were made and have not failed or been canceled. It can fall.',
  ),
  livemode: v.boolean(),
  createdAt: time,
  succeededAt: v.nullable(time),
  paymentMethod: optionalText,
  customer: optionalText,
  description: optionalText,
  receiptEmail: optionalText,
  metadata: v.record(v.string(), v.string()),
  providerId: described(optionalText, 'Null if the provider has made no intent for it.'),
  disputes: v.array(disputeSchema),
  decline: v.nullable(v.object({ code: v.string(), message: v.string() })),
  nextAction: v.optional(
    described(
      v.object({ type: v.string(), clientSecret: v.string(), redirectUrl: v.optional(v.string()) }),
      'Only in `requires_action`, and never in lists.',
    ),
  ),
});

export const refundSchema: v.GenericSchema<RefundJson> = v.object({
  id: refundId,
  paymentId,
  status: described(
    v.picklist(REFUND_STATUSES),
    '`succeeded` can still become `failed`. With `unresolved`, it may or may not have been made.',
  ),
  reference: optionalText,
  amount: integer,
  currency: v.string(),
  createdAt: time,
  reason: optionalText,
  failureReason: optionalText,
  metadata: v.record(v.string(), v.string()),
  providerId: described(optionalText, 'Null while it is `unresolved`, and if the provider never made it.'),
});

export const movementSchema: v.GenericSchema<MovementJson> = v.object({
  id: v.string(),
  type: v.picklist(MOVEMENT_TYPES),
  amount: described(integer, 'Above zero if the money came in.'),
  currency: v.string(),
  at: described(time, 'It is `movedAt`, unless that period was closed before the movement was known.'),
  movedAt: time,
  paymentId,
  reference: optionalText,
  refundId: v.nullable(refundId),
  refundReference: optionalText,
  providerId: v.string(),
});

export const pageSchema = <Entry extends v.GenericSchema>(entry: Entry) =>
  v.object({
    data: v.array(entry),
    nextCursor: described(optionalText, 'The next `cursor`, or null on the last page.'),
  });

export const keyStatusSchema: v.GenericSchema<KeyStatusJson> = v.object({
  state: described(
    v.picklist(['running', 'interrupted', 'completed']),
    '`interrupted`: no response is stored and nothing is running. Send the request again, unless `hadNoEffect`.',
  ),
  hadNoEffect: described(v.boolean(), 'Every attempt was refused and did nothing, so a resend is a new try.'),
  request: described(v.string(), 'The method and path that the key belongs to.'),
  attempts: integer,
  startedAt: time,
  expiresAt: time,
  responseStatus: described(v.nullable(integer), "The stored response's HTTP status."),
  paymentId: described(v.nullable(paymentId), 'The payment that the key is for, even if nothing is recorded.'),
  payment: described(v.nullable(paymentSchema), 'The payment that the key made or changed, as it is now.'),
  refund: v.nullable(refundSchema),
});

export const problemSchema: v.GenericSchema<ProblemJson> = v.object({
  type: v.string(),
  title: v.string(),
  status: integer,
  detail: v.string(),
  code: v.picklist(Object.keys(PROBLEMS) as ProblemCode[]),
  retryable: described(v.boolean(), 'Whether to send the same request with the same key again.'),
  outcome: v.optional(described(v.picklist(['unknown']), 'An earlier request with the key may have taken effect.')),
  declineCode: v.optional(v.string()),
  paymentId: v.optional(paymentId),
  refundId: v.optional(refundId),
  providerCode: v.optional(v.string()),
  providerRequestId: v.optional(v.string()),
});
