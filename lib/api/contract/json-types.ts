import type {
  CaptureMethod,
  Dispute,
  Metadata,
  NextAction,
  PaymentFacts,
  RefundFacts,
} from '../../payments/domain/model.js';

export type { PaymentEvent } from '../../payments/domain/events.js';
export type { Dispute };

// What goes over the wire, as plain types, so that the client's users need no schema library.

interface RecordJson {
  readonly id: string;
  readonly reference: string | null;
  readonly currency: string;
  readonly createdAt: string;
  /** Null for as long as the provider has made nothing that we know of. */
  readonly providerId: string | null;
}

export interface PaymentJson extends RecordJson, Omit<PaymentFacts, 'nextAction'> {
  readonly amountRefunded: number;
  readonly succeededAt: string | null;
  readonly disputes: readonly Dispute[];
  readonly nextAction?: NextAction;
}

export interface RefundJson extends RecordJson, RefundFacts {
  readonly paymentId: string;
}

export interface MovementJson extends Omit<RecordJson, 'createdAt'> {
  readonly type: `${'capture' | 'refund' | 'dispute'}${'' | '_reversal'}`;
  /** Above zero if the money came in. */
  readonly amount: number;
  readonly paymentId: string;
  readonly refundId: string | null;
  readonly refundReference: string | null;
  readonly providerId: string;
  /** When the money moved. If that period was closed before we knew, it is when we learned of it. */
  readonly at: string;
  readonly movedAt: string;
}

export interface PageJson<Entry> {
  readonly data: readonly Entry[];
  readonly nextCursor: string | null;
}

export interface KeyStatusJson {
  readonly state: 'running' | 'interrupted' | 'completed';
  /** Whether every attempt was refused before it did anything, as with `reference_in_use`. */
  readonly hadNoEffect: boolean;
  readonly request: string;
  readonly attempts: number;
  readonly startedAt: string;
  readonly expiresAt: string;
  readonly responseStatus: number | null;
  /** The payment that the key is for, even if nothing is recorded. */
  readonly paymentId: string | null;
  readonly payment: PaymentJson | null;
  readonly refund: RefundJson | null;
}

export interface ProblemJson {
  readonly type: string;
  readonly title: string;
  readonly status: number;
  readonly detail: string;
  readonly code: string;
  readonly retryable: boolean;
  /** `unknown` if an earlier request with the key may have taken effect. */
  readonly outcome?: 'unknown';
  readonly declineCode?: string;
  readonly paymentId?: string;
  readonly refundId?: string;
  /** The provider's code for its refusal, and its id of that request. */
  readonly providerCode?: string;
  readonly providerRequestId?: string;
}

export interface NewCaptureJson {
  /** @default all that was authorized */
  readonly amount?: number;
  /** Required with an amount in ISK, UGX or MGA, where Stripe's unit is not ISO 4217's minor unit. */
  readonly amountUnit?: 'stripe' | null;
}

export interface NewPaymentJson extends NewCaptureJson {
  /** In Stripe's units: 1999 is 19.99 USD, and 1999 JPY. */
  readonly amount: number;
  readonly currency: string;
  /** Give this or `confirmationToken`. */
  readonly paymentMethod?: string | null;
  readonly confirmationToken?: string | null;
  /** Your order id. It has at most one live payment, under any number of keys. */
  readonly reference?: string;
  /** @default 'automatic' */
  readonly captureMethod?: CaptureMethod | null;
  readonly customer?: string | null;
  readonly offSession?: boolean | null;
  readonly setupFutureUsage?: 'on_session' | 'off_session' | null;
  readonly returnUrl?: string | null;
  readonly receiptEmail?: string | null;
  readonly statementDescriptorSuffix?: string | null;
  readonly description?: string | null;
  readonly metadata?: Metadata | null;
}

export interface NewRefundJson extends NewCaptureJson {
  /** @default what is left */
  readonly amount?: number;
  readonly reason?: 'duplicate' | 'fraudulent' | 'requested_by_customer' | null;
  /** Your id of the return. It has at most one live refund on this payment, under any number of keys. */
  readonly reference?: string;
  readonly metadata?: Metadata | null;
}
