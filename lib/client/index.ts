export type {
  Dispute,
  KeyStatusJson as KeyStatus,
  MovementJson as Movement,
  NewCaptureJson as NewCapture,
  NewPaymentJson as NewPayment,
  NewRefundJson as NewRefund,
  PaymentEvent,
  PaymentJson as Payment,
  ProblemJson as Problem,
  RefundJson as Refund,
} from '../api/contract/json-types.js';
export { newIdempotencyKey } from '../shared/timed-key.js';
export type { AwsCredentials } from './authorization.js';
export { PaymentsClient } from './client.js';
export { OutcomeUnknownError, PaymentsError, type UnknownOutcomeReason } from './errors.js';
export type { CallOptions, ClientOptions, KeyedOptions, PaymentFilter, RefundFilter, SendOptions } from './options.js';
export type { Order } from './pay-order.js';
export type { SendResult } from './send.js';
