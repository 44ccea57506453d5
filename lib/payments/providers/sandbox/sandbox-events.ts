import type { Deadline } from '../../../shared/deadline.js';
import type { ProviderDispute } from '../../domain/provider-objects.js';
import { isOfKind, type SandboxLedger, type SandboxPayment } from './sandbox-ledger.js';
import { reached } from './sandbox-methods.js';

// What shoppers, banks and time do at a real provider.

const FAILED_ACTION = { code: 'payment_intent_authentication_failure', message: 'The shopper did not authenticate.' };

interface SandboxEvent {
  readonly needs: string;
  /** Gives what it has changed, or nothing if the payment is in no state for it. */
  run(ledger: SandboxLedger, id: string, deadline: Deadline): Promise<SandboxPayment | ProviderDispute | undefined>;
}

export type PaymentChange = (payment: SandboxPayment) => SandboxPayment | undefined;

export const canceled = (payment: SandboxPayment): SandboxPayment => ({
  ...payment,
  status: 'canceled',
  isUnconfirmed: false,
  decline: null,
  nextAction: null,
});

export const openDispute: SandboxEvent['run'] = async (ledger, paymentProviderId, deadline) => {
  for (;;) {
    const entries = await ledger.entriesOf(paymentProviderId, deadline);
    const payment = entries.find(isOfKind('payment'));
    if (payment?.status !== 'succeeded') return undefined;
    const dispute: ProviderDispute = {
      kind: 'dispute',
      providerId: `${paymentProviderId}.dp_${entries.length}`,
      createdAtMs: Date.now(),
      paymentProviderId,
      status: 'needs_response',
      amount: payment.amountCaptured,
      reason: 'fraudulent',
    };
    if (!(await ledger.append(paymentProviderId, entries.length, dispute, deadline))) return dispute;
  }
};

const closeDispute = (status: 'won' | 'lost'): SandboxEvent => ({
  needs: 'a payment with an open dispute',
  async run(ledger, providerId, deadline) {
    const disputes = (await ledger.entriesOf(providerId, deadline)).filter(isOfKind('dispute'));
    const open = disputes.findLast((dispute) => dispute.status !== 'won' && dispute.status !== 'lost');
    return open && ledger.update('dispute', open.providerId, (dispute) => ({ ...dispute, status }), deadline);
  },
});

const changePayment = (needs: string, change: PaymentChange): SandboxEvent => ({
  needs,
  run: (ledger, providerId, deadline) => ledger.update('payment', providerId, change, deadline),
});

const finishAuthentication = (result: 'succeeded' | 'failed') =>
  changePayment('a payment that is waiting for its shopper', (payment) => {
    // With its client secret, a shopper can try again after failing.
    if (payment.status !== 'requires_action' && payment.decline?.code !== FAILED_ACTION.code) return undefined;
    const decline = result === 'failed' ? FAILED_ACTION : null;
    return { ...payment, status: reached(result, payment), decline, nextAction: null, movedAtMs: Date.now() };
  });

const expire: PaymentChange = (payment) => (payment.status === 'authorized' ? canceled(payment) : undefined);

export const SANDBOX_EVENTS: ReadonlyMap<string, SandboxEvent> = new Map([
  ['pass-authentication', finishAuthentication('succeeded')],
  ['fail-authentication', finishAuthentication('failed')],
  ['expire-authorization', changePayment('a payment that is authorized', expire)],
  ['open-dispute', { needs: 'a payment that has succeeded', run: openDispute }],
  ['win-dispute', closeDispute('won')],
  ['lose-dispute', closeDispute('lost')],
]);
