import { digest } from '../../shared/digest.js';
import { hexTime } from '../../shared/ids.js';

/** Which provider and which of its worlds. Data of one mode is invisible in the others. */
export const MODES = ['sandbox', 'test', 'live'] as const;
export type Mode = (typeof MODES)[number];

export const PAYMENT_STATUSES = [
  'succeeded',
  'authorized',
  'processing',
  'requires_action',
  'failed',
  'canceled',
  'unresolved',
] as const;
export type PaymentStatus = (typeof PAYMENT_STATUSES)[number];

export const REFUND_STATUSES = ['succeeded', 'pending', 'requires_action', 'failed', 'canceled', 'unresolved'] as const;
export type RefundStatus = (typeof REFUND_STATUSES)[number];

export const CAPTURE_METHODS = ['automatic', 'manual'] as const;
export type CaptureMethod = (typeof CAPTURE_METHODS)[number];

export type Metadata = Readonly<Record<string, string>>;

export interface Decline {
  readonly code: string;
  readonly message: string;
}

export interface NextAction {
  readonly type: string;
  readonly clientSecret: string;
  readonly redirectUrl?: string;
}

export interface Dispute {
  /** The provider's id. */
  readonly id: string;
  /** The provider's status, such as `needs_response`, `under_review`, `won` or `lost`. New ones can appear. */
  readonly status: string;
  readonly amount: number;
  readonly reason: string;
}

/** What `redact` removes from a payment. */
export interface PersonalData {
  readonly customer: string | null;
  readonly description: string | null;
  readonly receiptEmail: string | null;
  readonly metadata: Metadata;
}

export const NO_PERSONAL_DATA: PersonalData = { customer: null, description: null, receiptEmail: null, metadata: {} };

/** What the provider says of a payment. The API shows all of it. */
export interface PaymentFacts extends PersonalData {
  /** Only `succeeded` means paid. With `unresolved`, the outcome is not known yet. */
  readonly status: PaymentStatus;
  readonly amount: number;
  readonly amountCaptured: number;
  readonly currency: string;
  readonly captureMethod: CaptureMethod;
  readonly livemode: boolean;
  readonly paymentMethod: string | null;
  readonly decline: Decline | null;
  readonly nextAction: NextAction | null;
}

/** What the provider says of a refund. The API shows all of it. */
export interface RefundFacts {
  /** With `unresolved`, it may or may not have been made. */
  readonly status: RefundStatus;
  readonly amount: number;
  readonly reason: string | null;
  readonly failureReason: string | null;
  readonly metadata: Metadata;
}

/** Where a payment's or a refund's record lives. */
export interface Address {
  /** The tenant's hash. */
  readonly tenant: string;
  readonly paymentId: string;
  /** The payment's own id, or a refund's. */
  readonly id: string;
}

/** On a refund, `amountCaptured` and `amountRefunded` are its payment's, as of the refund's last change. */
interface RecordBase extends Address {
  /** Counts the record's events. It is 0 while the record is `unresolved`. */
  readonly version: number;
  /** Counts the record's writes, and is the condition of the next one. It is 0 in records of earlier releases. */
  readonly revision: number;
  /** The caller's id of the order, or of the return. */
  readonly reference: string | null;
  /** Written once. Null for as long as the provider has made nothing that we know of. */
  readonly providerId: string | null;
  readonly amountCaptured: number;
  readonly amountRefunded: number;
  /** How many of its idempotency keys the provider has stored a failure under, or may have forgotten. */
  readonly spentKeys?: number;
  /** When its last event was written. Records of format 1 do not say. */
  readonly updatedAtMs?: number;
  /** When the reconciler next asks the provider about it. Absent once it can no longer change. */
  readonly checkAtMs?: number;
}

export interface Payment extends RecordBase, PaymentFacts {
  readonly kind: 'payment';
  /** Whether its client secret may have been given out. If so, it can still succeed after failing. */
  readonly confirmable: boolean;
  /** The version at which its present status began. Records of format 1 do not say. */
  readonly statusVersion?: number;
  readonly succeededAtMs: number | null;
  readonly successSeenAtMs?: number;
  /** The operation that captured it. */
  readonly captureId?: string;
  /** The status that it gets once its intent is canceled. It is saved before the cancel, and stops every confirm. */
  readonly ending?: 'failed' | 'canceled';
  /** While it is `unresolved`: from then on, another key may cancel it to take its reference. */
  readonly abandonedAtMs?: number;
  /** An earlier release may have charged, and saved no intent. */
  readonly oldSend?: OldSend;
  /** How many of its refunds are `unresolved`. */
  readonly unresolvedRefunds: number;
  readonly disputes: readonly Dispute[];
  /** Whether its personal data was removed. No later change brings that data back. */
  readonly isRedacted: boolean;
}

export interface Refund extends RecordBase, RefundFacts {
  readonly kind: 'refund';
  readonly currency: string;
  readonly paymentReference: string | null;
  /** Present exactly while it is `unresolved`. */
  readonly send?: RefundSend;
}

export interface RefundSend {
  readonly paymentProviderId: string;
  /** When it was first sent. */
  readonly atMs: number;
  /** Without it, the provider refunds what is left. */
  readonly amount?: number;
}

/** When the requests went out, and a hash of the secret that they used, if that is known. */
export interface OldSend {
  readonly fromMs: number;
  readonly toMs: number;
  readonly credential?: string;
}

export type MoneyRecord = Payment | Refund;

/** How a tenant is named in our table, at the provider and in events. Part of the stored format. */
export const tenantHash = (mode: Mode, tenant: string): string => digest(`${mode}\n${tenant}`).slice(0, 22);

export const PAYMENT_ID = /^pay_[0-9a-f]{32}$/;
export const REFUND_ID = /^re_[0-9a-f]{32}$/;

export const paymentIdOf = (operationId: string): string => `pay_${operationId.replaceAll('-', '')}`;
export const refundIdOf = (operationId: string): string => `re_${operationId.replaceAll('-', '')}`;

/** The id of a refund made elsewhere, as in Stripe's dashboard. Whoever sees it first arrives at the same id. */
export const outsideRefundId = (providerId: string, createdAtMs: number): string =>
  `re_${hexTime(createdAtMs)}${Buffer.from(digest(providerId), 'base64url').toString('hex', 0, 10)}`;

/** Every id starts with its time, so the request, the webhook and the reconciler agree on it. */
export const createdAtMsOf = (id: string): number => Number.parseInt(id.slice(-32, -20), 16);

/** Whether the provider will never change its status again. */
export const isFinal = ({ kind, status }: Pick<MoneyRecord, 'kind' | 'status'>): boolean =>
  status === 'canceled' || status === (kind === 'payment' ? 'succeeded' : 'failed');

/** Whether the payment has taken money or still can. A live payment holds its reference. */
export const isLive = ({ status, confirmable }: Pick<Payment, 'status' | 'confirmable'>): boolean =>
  status !== 'canceled' && (status !== 'failed' || confirmable);

/** Whether we have decided to cancel the payment's intent, and do not know yet that it is canceled. */
export const isEnding = ({ ending, status }: Payment): boolean => ending !== undefined && ending !== status;

/** Whether the payment's intent, if it has one, is canceled. */
export const isClosed = ({ ending, status }: Payment): boolean => status === 'canceled' || status === ending;

/** Whether we have work to finish on the record. */
export const isUnsettled = (record: MoneyRecord): boolean =>
  record.status === 'unresolved' || (record.kind === 'payment' && isEnding(record));

/** Whether the refund has given money back or may have. A live refund holds its reference and its amount. */
export const isLiveRefund = ({ status }: RefundFacts): boolean => status !== 'failed' && status !== 'canceled';

export const refundedTotal = (refunds: readonly RefundFacts[]): number =>
  refunds
    .filter((each) => isLiveRefund(each) && each.status !== 'unresolved')
    .reduce((sum, { amount }) => sum + amount, 0);
