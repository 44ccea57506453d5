import type { Decline } from '../../domain/model.js';
import type { PaymentOrder } from '../../domain/order.js';
import type { ProviderPayment, ProviderRefund } from '../../domain/provider-objects.js';

export type PaymentStatus = ProviderPayment['status'];
type RefundStatus = ProviderRefund['status'];

/** What the sandbox does with a payment method. Of two statuses, the second follows the first after a few seconds. */
export interface Behaviour {
  readonly payment?: readonly [PaymentStatus, PaymentStatus?];
  readonly refund?: readonly [RefundStatus, RefundStatus?];
  readonly decline?: Decline;
  readonly delayMs?: number;
  readonly losesFirstReply?: boolean;
  readonly isDisputed?: boolean;
  readonly needsReturnUrl?: boolean;
}

export const SANDBOX_SETTLES_AFTER_MS = 3000;

const declined = (code: string, message: string): Behaviour => ({ payment: ['failed'], decline: { code, message } });

export const SANDBOX_METHODS: ReadonlyMap<string, Behaviour> = new Map<string, Behaviour>([
  ...['visa', 'visa_debit', 'mastercard', 'amex', 'discover', 'diners', 'jcb', 'unionpay'].map(
    (card) => [`pm_card_${card}`, {}] as const,
  ),
  ['pm_card_chargeDeclined', declined('generic_decline', 'Your card was declined.')],
  ['pm_card_visa_chargeDeclined', declined('generic_decline', 'Your card was declined.')],
  ['pm_card_visa_chargeDeclinedInsufficientFunds', declined('insufficient_funds', 'Your card has insufficient funds.')],
  ['pm_card_visa_chargeDeclinedLostCard', declined('lost_card', 'Your card was declined.')],
  ['pm_card_visa_chargeDeclinedStolenCard', declined('stolen_card', 'Your card was declined.')],
  ['pm_card_chargeDeclinedExpiredCard', declined('expired_card', 'Your card has expired.')],
  ['pm_card_chargeDeclinedIncorrectCvc', declined('incorrect_cvc', "Your card's security code is incorrect.")],
  ['pm_card_authenticationRequired', { payment: ['requires_action'] }],
  ['pm_card_threeDSecure2Required', { payment: ['requires_action'] }],
  ['pm_card_createDispute', { isDisputed: true }],
  ['pm_card_pendingRefund', { refund: ['pending', 'succeeded'] }],
  ['pm_card_refundFail', { refund: ['succeeded', 'failed'] }],
  ['pm_sandbox_processing', { payment: ['processing', 'succeeded'] }],
  ['pm_sandbox_redirect', { payment: ['requires_action'], needsReturnUrl: true }],
  ['pm_sandbox_slow', { delayMs: 3000 }],
  ['pm_sandbox_lostReply', { losesFirstReply: true }],
]);

export const NOT_AUTHENTICATED = declined('authentication_required', 'This card needs its holder to authenticate.');

/** `ctoken_pm_card_amex` stands for that method, and any other confirmation token for a card that succeeds. */
export function methodOfToken(token: string | undefined): string | undefined {
  const method = /^ctoken_(.+)$/.exec(token ?? '')?.[1];
  return method && (method.startsWith('pm_') ? method : 'pm_card_visa');
}

const MINIMUMS: Readonly<Record<string, number>> = { usd: 50, eur: 50, gbp: 30, jpy: 50 };
const WITHOUT_FRACTIONS = ['isk', 'ugx'];

/** Why Stripe would refuse this price, if it would. */
export function faultOfPrice({ amount, currency }: PaymentOrder): string | undefined {
  const minimum = MINIMUMS[currency] ?? 1;
  if (amount < minimum) return `amount: must be at least ${minimum} in ${currency}.`;
  const isFraction = WITHOUT_FRACTIONS.includes(currency) && amount % 100 !== 0;
  return isFraction ? `amount: must be a multiple of 100 in ${currency}, which has no fractions.` : undefined;
}

/** Under manual capture, a payment stops short of success. */
export const reached = (status: PaymentStatus, { captureMethod }: ProviderPayment): PaymentStatus =>
  status === 'succeeded' && captureMethod === 'manual' ? 'authorized' : status;
