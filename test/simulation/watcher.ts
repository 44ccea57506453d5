import { isLive } from './referee.js';

const OUR_STATUS = { requires_payment_method: 'failed', requires_capture: 'authorized' };
export const ourStatusOf = (status) => OUR_STATUS[status] ?? status;

/** The statuses in which an intent has taken money, holds it, or may yet take it with no help from anyone. */
export const holdsMoney = ({ status }) => ['succeeded', 'requires_capture', 'processing'].includes(status);

/** The referee's eyes at Stripe. It judges each movement of money as it happens. */
export class Watcher {
  /** For each of our objects: its request, every status that it has had in our words, and its decline codes. */
  histories = new Map();
  /** What must raise an alarm: a charge on a canceled intent, and a key's refund after its first one has failed. */
  surprises = [];
  #callByKey = new Map();

  constructor(referee) {
    this.referee = referee;
    this.world = referee.world;
  }

  onSend(call) {
    const { world, referee } = this;
    const { actor, key, url, action, movesMoney } = call;
    if (key) this.#callByKey.set(key, call);
    world.require(!movesMoney || actor.hasHeldKey, 'not closed', () => `${actor.name} moved money without a key`);
    world.require(!url.startsWith('/v1/payment_intents?'), 'search', () => `${actor.name} listed payments`);
    if (action !== 'confirm') return;
    const isStored = url.includes(referee.records.get(key.slice(0, 36))?.providerId);
    world.require(isStored, 'unstored intent', () => `${actor.name} confirmed ${url}`);
  }

  onStoredServerError({ key, action }) {
    this.world.count(`500 to a ${action}`);
    if (action === 'refund') this.referee.requestOf(key).hasStoredServerError = true;
  }

  /** Gives the object's history, or nothing if the object is no request's work. */
  onChange(object, account) {
    const { metadata, status, last_payment_error: error } = object;
    if (!this.histories.has(object)) {
      const request = this.referee.requestOf(
        metadata.idempotent_payments_refund ?? metadata.idempotent_payments_payment,
      );
      if (!request) return undefined;
      request.objects.push(object);
      this.histories.set(object, { request, statuses: [], declineCodes: [] });
    }
    const history = this.histories.get(object);
    const { request, statuses, declineCodes } = history;
    const call = this.#callByKey.get(account.currentRequest?.idempotency_key);
    if (status === 'canceled') this.#onCanceled(history, call);
    if (call?.action === 'capture') call.actor.caller.hasCaptured = true;
    if (error) declineCodes.push(error.decline_code ?? error.code ?? 'payment_failed');
    const isUnconfirmed = status === 'requires_confirmation' || (status === 'requires_payment_method' && !error);
    if (!isUnconfirmed) statuses.push(ourStatusOf(status));

    if (object.object === 'refund' && statuses.length === 1) this.#onRefundMade(object, request);
    if (object.object === 'payment_intent' && holdsMoney(object)) this.#onMoneyTaken(object, request);
    return history;
  }

  #onCanceled({ request, statuses }, call) {
    if (call?.action !== 'cancel') request.wasEndedByOthers = true;
    else if (['authorized', 'requires_action'].includes(statuses.at(-1))) request.wasVoidedByUs = true;
  }

  #onMoneyTaken(intent, request) {
    const { world } = this;
    const { reference, payments } = request.purchase;
    const hasTaken = (other) => this.histories.get(other).statuses.some((status) => status !== 'canceled');
    const twin = request.objects.find((other) => other !== intent && hasTaken(other));
    world.require(!twin, 'double charge', () => `${request.name} made ${twin.id} and ${intent.id}`);
    const record = this.referee.records.get(intent.metadata.idempotent_payments_payment);
    const isOver = record && !isLive(record) && !(record.status === 'failed' && record.confirmable);
    world.require(
      !isOver || request.isBreached,
      'false record',
      () => `${intent.id} paid after it was ${record.status}`,
    );
    const others = payments.flatMap((other) => (reference && other !== request ? other.objects : []));
    const rival = others.find(holdsMoney);
    world.require(!rival, 'order paid twice', () => `${intent.id} and ${rival.id} pay ${reference}`);
    world.require(
      !request.wasToldNo || request.isBreached,
      'false response',
      () => `${intent.id} paid after ${request.wasToldNo}`,
    );
  }

  #onRefundMade(refund, request) {
    const { world } = this;
    const earlier = request.objects.filter((other) => other !== refund);
    if (earlier.length > 0) {
      world.count('refundsAfterAFailedOne');
      // One that fails in its turn before we see it has moved nothing.
      this.surprises.push({ object: refund, mustAlarm: () => isLive(refund) && this.#isSecondSeen(refund) });
    }
    const twin = earlier.find(isLive);
    world.require(!twin, 'double refund', () => `${request.name} made ${twin.id} and ${refund.id}`);
    const rival = request.rivals.flatMap(({ objects }) => objects).find(isLive);
    world.require(!rival, 'return refunded twice', () => `${refund.id} and ${rival.id} are ${request.body.reference}`);
    world.require(!request.wasToldNo, 'false response', () => `${refund.id} was made after ${request.wasToldNo}`);
  }

  /** Whichever of the two we see first becomes the key's record. */
  #isSecondSeen(refund) {
    return this.referee.records.get(refund.metadata.idempotent_payments_refund).providerId !== refund.id;
  }

  hasHad({ objects }, ...statuses) {
    return objects.some((object) => this.histories.get(object).statuses.some((status) => statuses.includes(status)));
  }
}
