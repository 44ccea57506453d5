import type { Database } from '../../../shared/database.js';
import type { Deadline } from '../../../shared/deadline.js';
import { type NextAction, refundedTotal } from '../../domain/model.js';
import { draftOf, type PaymentOrder } from '../../domain/order.js';
import {
  type Kind,
  type ProviderPayment,
  type ProviderRefund,
  type Rejection,
  rejectionOfDecline,
} from '../../domain/provider-objects.js';
import { type MovementQuery, movementsOfObjects } from '../../movements/provider-movements.js';
import {
  type CaptureOrder,
  type ListQuery,
  type Provider,
  ProviderError,
  type RefundOrder,
  type SendResult,
} from '../provider.js';
import { canceled, openDispute, type PaymentChange } from './sandbox-events.js';
import { isOfKind, paymentProviderIdOf, SandboxLedger, type SandboxPayment } from './sandbox-ledger.js';
import {
  faultOfPrice,
  methodOfToken,
  NOT_AUTHENTICATED,
  type PaymentStatus,
  reached,
  SANDBOX_METHODS,
} from './sandbox-methods.js';

const CANCELABLE = new Set<PaymentStatus>(['authorized', 'requires_action', 'failed']);
// As at Stripe, an intent that waits for its payment method has the status of one that failed.
const UNCONFIRMED = {
  status: 'failed',
  isUnconfirmed: true,
  paymentMethod: null,
  amountCaptured: 0,
  livemode: false,
  decline: null,
  nextAction: null,
} as const;

/** A provider that moves no money. Like a real one, it keeps a ledger of its own, outside our commit. */
export class SandboxProvider implements Provider {
  readonly credential = 'sandbox';
  readonly ledger: SandboxLedger;

  constructor(
    database: Database,
    tableName: string,
    /** Where the local runner serves the page that stands in for a bank's. */
    private readonly pagesUrl?: string,
  ) {
    this.ledger = new SandboxLedger(database, tableName);
  }

  create(order: PaymentOrder, key: string, deadline: Deadline) {
    return sending(async () => {
      const priceFault = faultOfPrice(order);
      if (priceFault) return rejected(priceFault);
      const intent: SandboxPayment = {
        kind: 'payment',
        ...draftOf(order),
        ...UNCONFIRMED,
        providerId: `sbx_${key}`,
        createdAtMs: Date.now(),
        metadata: order.metadata,
      };
      const earlier = await this.ledger.append(intent.providerId, 0, intent, deadline);
      if (!earlier) return done(intent);
      return earlier.kind === 'payment' ? done(earlier) : rejected('An earlier release has blocked this key.');
    });
  }

  confirm(providerId: string, order: PaymentOrder, _key: string, deadline: Deadline) {
    return sending(async () => {
      const { returnUrl, offSession } = order;
      const paymentMethod = order.paymentMethod ?? methodOfToken(order.confirmationToken) ?? '';
      const known = SANDBOX_METHODS.get(paymentMethod);
      const field = order.paymentMethod ? 'paymentMethod' : 'confirmationToken';
      if (!known) return rejected(`${field}: the sandbox has no such id. Try pm_card_visa, or ctoken_pm_card_visa.`);
      if (known.needsReturnUrl && !returnUrl) return rejected('returnUrl: is required for this payment method.');

      const behaviour = offSession && known.payment?.[0] === 'requires_action' ? NOT_AUTHENTICATED : known;
      const { payment: [status, laterStatus] = ['succeeded'], decline = null } = behaviour;
      const nextAction = status === 'requires_action' ? this.nextActionOf(providerId, returnUrl) : null;
      const fields = { isUnconfirmed: false, paymentMethod, returnUrl, decline, nextAction, movedAtMs: Date.now() };
      const confirm = (intent: SandboxPayment) =>
        intent.isUnconfirmed ? { ...intent, ...fields, status: reached(status, intent) } : undefined;
      const payment = await this.ledger.update('payment', providerId, confirm, deadline, laterStatus);
      if (!payment) return { ...rejected('This payment is not waiting for a confirm.'), covers: 'send' };
      await this.disputeIfDue(payment, deadline);
      if (behaviour.delayMs) await deadline.sleep(behaviour.delayMs);
      if (behaviour.losesFirstReply) throw new Error('the charge was made and its reply lost');
      return decline
        ? { kind: 'rejected', rejection: rejectionOfDecline(decline), covers: 'call', object: payment }
        : done(payment);
    });
  }

  async createAndConfirm(order: PaymentOrder, key: string, deadline: Deadline) {
    const created = await this.create(order, key, deadline);
    const isNew = created.kind === 'done' && created.object.isUnconfirmed;
    return isNew ? this.confirm(created.object.providerId, order, key, deadline) : created;
  }

  refund(order: RefundOrder, key: string, deadline: Deadline) {
    const { paymentProviderId } = order;
    const providerId = `${paymentProviderId}.${key}`;
    return sending<ProviderRefund>(async () => {
      for (let round = 0; ; round++) {
        const entries = await this.ledger.entriesOf(paymentProviderId, deadline);
        const [payment, refunds] = [entries.find(isOfKind('payment')), entries.filter(isOfKind('refund'))];
        const earlier = refunds.find((refund) => refund.providerId === providerId);
        if (earlier) return { kind: 'done', object: earlier };
        if (payment?.status !== 'succeeded') {
          return rejected('This payment has taken no money. To release an authorization, cancel it.');
        }
        if (entries.filter(isOfKind('dispute')).some(({ status }) => status !== 'won')) {
          return rejected('This payment is disputed, so it cannot be refunded.');
        }
        const left = payment.amountCaptured - refundedTotal(refunds);
        const amount = order.amount ?? left;
        if (left === 0 || amount > left) {
          return rejected(`amount: ${left} is left to refund.`, 'refund_exceeds_payment');
        }

        const [status, laterStatus] = SANDBOX_METHODS.get(payment.paymentMethod ?? '')?.refund ?? ['succeeded'];
        const facts = { status, amount, reason: order.reason ?? null, failureReason: null };
        const refund: ProviderRefund = { kind: 'refund', ...order, providerId, createdAtMs: Date.now(), ...facts };
        // Of racing refunds only one gets the next position. The others judge again what is left.
        const rival = await this.ledger.append(paymentProviderId, entries.length, refund, deadline, laterStatus);
        if (!rival) return { kind: 'done', object: refund };
        await deadline.backOff(round);
      }
    });
  }

  capture(providerId: string, { amount, metadata }: CaptureOrder, _key: string, deadline: Deadline) {
    const captured = { status: 'succeeded', amountCaptured: amount, movedAtMs: Date.now() } as const;
    return this.changeStatus(providerId, deadline, (payment) =>
      payment.status === 'authorized'
        ? { ...payment, ...captured, metadata: { ...payment.metadata, ...metadata } }
        : undefined,
    );
  }

  cancel(providerId: string, _key: string, deadline: Deadline) {
    return this.changeStatus(providerId, deadline, (payment) =>
      CANCELABLE.has(payment.status) ? canceled(payment) : undefined,
    );
  }

  async get<Read extends Kind>(kind: Read, id: string, deadline: Deadline) {
    const { objects } = await this.list({ kind, paymentProviderId: paymentProviderIdOf(id) }, deadline);
    return objects.find(({ providerId }) => providerId === id);
  }

  list<Listed extends Kind>(query: ListQuery<Listed>, deadline: Deadline) {
    return this.ledger.list(query, deadline).catch((error) => Promise.reject(unavailable(error)));
  }

  listMovements(query: MovementQuery, deadline: Deadline) {
    return movementsOfObjects(this, query, deadline);
  }

  private changeStatus(id: string, deadline: Deadline, change: PaymentChange) {
    return sending(async () => {
      const changed = await this.ledger.update('payment', id, change, deadline);
      if (!changed) return rejected("This payment's status does not allow that now.");
      await this.disputeIfDue(changed, deadline);
      return done(changed);
    });
  }

  /** The test card is disputed when its money is taken, by the confirm or by a capture. */
  private async disputeIfDue({ paymentMethod, providerId }: SandboxPayment, deadline: Deadline): Promise<void> {
    if (SANDBOX_METHODS.get(paymentMethod ?? '')?.isDisputed) await openDispute(this.ledger, providerId, deadline);
  }

  private nextActionOf(providerId: string, returnUrl: string | undefined): NextAction {
    const clientSecret = `${providerId}_secret`;
    if (!returnUrl) return { type: 'use_stripe_sdk', clientSecret };
    const redirectUrl = this.pagesUrl ? `${this.pagesUrl}/authenticate/${providerId}` : returnUrl;
    return { type: 'redirect_to_url', clientSecret, redirectUrl };
  }
}

const done = (object: ProviderPayment): SendResult<ProviderPayment> => ({ kind: 'done', object });

const rejected = (detail: string, code: Rejection['code'] = 'invalid_request') =>
  ({ kind: 'rejected', rejection: { code, detail }, covers: 'call' }) as const;

const unavailable = (error: unknown) => new ProviderError('unavailable', `Sandbox: ${error}`);

const sending = <Made>(send: () => Promise<SendResult<Made>>): Promise<SendResult<Made>> =>
  send().catch((error) => ({ kind: 'failed', ran: 'maybe', error: unavailable(error) }));
