import * as v from 'valibot';
import { CURRENCIES } from '../../shared/currencies.js';
import { UNSET_VARIABLES } from '../../shared/key-header.js';
import { amountSchema, amountUnitSchema, faultOfUnit } from './amounts.js';
import { faultBesideReference, metadataSchemaOf } from './metadata.js';
import { CAPTURE_METHODS } from './model.js';
import { oneOf, text, type Validated, validate } from './validation.js';

const MAX_REFERENCE_LENGTH = 200;
export const PROVIDER_ID = /^[\w-]{1,255}$/;

const providerId = v.pipe(v.string('must be a string'), v.regex(PROVIDER_ID, "must be one of the provider's ids"));

const reference = (description: string) =>
  v.pipe(
    text(MAX_REFERENCE_LENGTH),
    v.check((value) => value.trim() !== '', 'must not be empty'),
    // The provider may trim its copy, from which a lost payment is recorded.
    v.check((value) => value === value.trim(), 'must not start or end with white space'),
    v.check((value) => !UNSET_VARIABLES.includes(value), "is an unset variable's text, and not an id"),
    v.description(description),
  );

export const paymentRequestSchema = v.strictObject({
  amount: amountSchema,
  amountUnit: v.nullish(amountUnitSchema),
  currency: v.pipe(
    v.string('must be a string'),
    v.check((code) => CURRENCIES.has(code.toLowerCase()), 'must be an ISO 4217 code, such as usd'),
    v.metadata({ pattern: '^[A-Za-z]{3}$' }),
    v.description('An ISO 4217 code, in any case.'),
  ),
  paymentMethod: v.nullish(providerId),
  confirmationToken: v.nullish(v.pipe(providerId, v.description('Stands in for `paymentMethod`.'))),
  // Not nullable: an order id that went missing on its way here must not leave the order unprotected.
  reference: v.optional(
    reference('Your order id, compared exactly. It has at most one live payment, under any number of keys.'),
  ),
  captureMethod: v.nullish(oneOf(CAPTURE_METHODS)),
  customer: v.nullish(providerId),
  offSession: v.nullish(v.boolean('must be true or false')),
  setupFutureUsage: v.nullish(oneOf(['on_session', 'off_session'])),
  // Any scheme, because a mobile app returns to one of its own.
  returnUrl: v.nullish(v.pipe(text(5000), v.url('must be a whole URL, such as https://shop.example/thanks'))),
  receiptEmail: v.nullish(v.pipe(text(254), v.regex(/^\S+@\S+$/, 'must be an e-mail address'))),
  statementDescriptorSuffix: v.nullish(text(22)),
  description: v.nullish(text(1000)),
  metadata: v.nullish(metadataSchemaOf('payment')),
});

export const captureRequestSchema = v.strictObject({
  // Not nullable: `JSON.stringify` writes NaN as null, and that must not move everything.
  amount: v.optional(amountSchema),
  amountUnit: v.nullish(amountUnitSchema),
});

export const refundRequestSchema = v.strictObject({
  ...captureRequestSchema.entries,
  reason: v.nullish(oneOf(['duplicate', 'fraudulent', 'requested_by_customer'])),
  reference: v.optional(
    reference(
      'Your id of the return, compared exactly. It has at most one live refund on this payment, under any number of keys.',
    ),
  ),
  metadata: v.nullish(metadataSchemaOf('refund')),
});

export const emptyRequestSchema = v.strictObject({});

export type PaymentRequest = v.InferOutput<typeof paymentRequestSchema>;
export type CaptureRequest = v.InferOutput<typeof captureRequestSchema>;
export type RefundRequest = v.InferOutput<typeof refundRequestSchema>;

export const validatePaymentRequest = (body: Validated<unknown>): Validated<PaymentRequest> =>
  validate(paymentRequestSchema, body, faultOfPayment);

export const validateRefundRequest = (body: Validated<unknown>): Validated<RefundRequest> =>
  validate(refundRequestSchema, body, (request) => faultBesideReference('refund', request));

function faultOfPayment(request: PaymentRequest): string | undefined {
  const { paymentMethod, confirmationToken } = request;
  if (!paymentMethod && !confirmationToken) return 'paymentMethod: is required, unless confirmationToken is given.';
  if (paymentMethod && confirmationToken) return 'confirmationToken: stands in for paymentMethod. Give only one.';
  return faultBesideReference('payment', request) ?? faultOfUnit(request, request.currency);
}
