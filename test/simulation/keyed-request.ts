import { newIdempotencyKey } from '../../lib/shared/timed-key.js';
import { checkResponse } from './responses.js';
import { HOUR, MINUTE, SECOND } from './scheduler.js';

// A lease, the longest delay of a message, and two clocks wrong in opposite directions.
export const ATTEMPT_IS_OVER_AFTER_MS = 12 * MINUTE;
// Once nothing fails, a resend may still find that an earlier attempt's key at Stripe holds a 500.
const SENDS_TO_SETTLE = 2;

const PATHS = { createPayment: '', capturePayment: 'capture', cancelPayment: 'cancel', createRefund: 'refunds' };

export const isFinal = (response) =>
  response !== undefined &&
  response.statusCode < 500 &&
  (response.statusCode !== 409 || response.body.includes('"reference_in_use"'));

/** One thing that a client means to do under one key, and all that came of it. */
export class KeyedRequest {
  /** The responses that the key must keep giving. */
  storedResponses = [];
  /** What Stripe made for it. */
  objects = [];
  /** Called with the `paymentId` of each 503. */
  onUnknownOutcome = () => {};

  /** A request with no `key` gets a timed one, from a client whose clock is wrong too. */
  constructor(purchase, action, { key, body = {}, paymentId }) {
    const { service, user } = purchase;
    const { world } = service;
    Object.assign(this, { service, world, purchase, user, action, body, paymentId, isTimed: !key });
    this.createdAtMs = world.nowMs;
    this.key = key ?? withClockOffset(world, newIdempotencyKey);
    this.name = `${user}'s ${action} ${this.key}`;
    this.paymentWasKnown = service.referee.records.has(paymentId);
    if (action === 'cancelPayment') (service.referee.requestOf(paymentId) ?? {}).isBeingCanceled = true;
    service.referee.requests.push(this);
  }

  get ttlMs() {
    return this.service.settings.ttlSeconds * SECOND;
  }

  /** Past this, a resend of a plain key is by contract a new request, so a correct client has stopped. */
  get isNearExpiry() {
    return !this.isTimed && this.world.nowMs > this.storedAtMs + this.ttlMs - ATTEMPT_IS_OVER_AFTER_MS;
  }

  /** The other keys of a refund's reference. */
  get rivals() {
    const { paymentId, body, service } = this;
    const isRival = (other) => other.paymentId === paymentId && other.body.reference === body.reference;
    return body.reference ? service.referee.requests.filter((other) => other !== this && isRival(other)) : [];
  }

  async send(body = this.body, caller = this) {
    const { user, key, action, paymentId: id } = this;
    const path = id ? `/payments/${id}/${PATHS[action]}` : '/payments';
    const response = await this.service.call(action, { user, key, path, body, id }, caller);
    return this.world.meetsFault() ? undefined : response;
  }

  onResponse(response, actor) {
    const told = JSON.parse(response.body);
    checkResponse(this, response, told, actor);
    this.purchase.onPaymentSeen(told);
    if (response.statusCode !== 503) return;
    this.service.referee.onUnresolved();
    if (told.paymentId) this.onUnknownOutcome(told.paymentId);
  }

  /** Gives the final response's status and body, or nothing if the client gave up. */
  async sendUntilFinal(givesUpAfter = Infinity) {
    const { world } = this;
    const { scheduler, random } = world;
    for (let sends = 1, lateSends = 0; !this.isNearExpiry; sends++) {
      const sentAtMs = world.nowMs;
      const copies = Array.from({ length: world.isFaulty ? random.pick([1, 1, 1, 2, 3]) : 1 }, async (_, copy) => {
        if (copy > 0) await scheduler.sleep(random.between(0, copy * 2 * SECOND));
        return this.send();
      });
      const final = (await Promise.all(copies)).find(isFinal);
      if (final) return { statusCode: final.statusCode, ...JSON.parse(final.body) };
      if (sends >= givesUpAfter) return undefined;

      const isLate =
        sentAtMs > Math.max(world.healedAtMs, this.service.settingsAreRightAtMs) + ATTEMPT_IS_OVER_AFTER_MS;
      if (isLate && ++lateSends === SENDS_TO_SETTLE) {
        world.require(this.providerCannotSay, 'stuck key', () => `${this.name} gets no final response`);
        return undefined;
      }
      await scheduler.sleep(isLate ? 20 * SECOND : this.pauseMs(sends));
    }
    return undefined;
  }

  /** Only another account knows its own intents. And nothing proves that Stripe will never finish a refund's 500. */
  get providerCannotSay() {
    const { action, objects, service, paymentId, createdAtMs, world } = this;
    if ((service.referee.requestOf(paymentId) ?? this).isElsewhere) return true;
    if (action === 'cancelPayment') {
      // Until the bank answers, an earlier attempt's cancel may still void the authorization.
      const intent = service.stripe.byId.get(service.referee.records.get(paymentId)?.providerId);
      return intent?.status === 'processing' && intent.capture_method === 'manual';
    }
    const mayHideServerError = this.hasStoredServerError || world.nowMs > createdAtMs + 22 * HOUR;
    return action === 'createRefund' && objects.length === 0 && mayHideServerError;
  }

  pauseMs(sends) {
    const { random, nowMs, race, isFaulty } = this.world;
    if (race && isFaulty) return this.world.someTimeMs();
    const untilForgottenMs = this.createdAtMs + 24 * HOUR - nowMs;
    // At the very moment when Stripe forgets the key, around that time, or well after it.
    if (untilForgottenMs > 0 && random.chance(0.06)) return untilForgottenMs + random.between(0, 3 * MINUTE);
    if (random.chance(0.08)) return random.between(22 * HOUR, 27 * HOUR);
    return random.between(100, Math.min(10 * HOUR, SECOND * 5 ** sends));
  }

  /** What a client does that lost the response: it sends the key again, a timed one even after the TTL. */
  async repeat() {
    const { scheduler, random } = this.world;
    const isLate = this.isTimed && random.chance(0.5);
    const lateMs = this.ttlMs + random.between(-10 * MINUTE, random.pick([25 * MINUTE, 3 * HOUR]));
    await scheduler.sleep(isLate ? lateMs : random.between(0, 3 * MINUTE));
    if (isLate && random.chance(0.5)) this.world.dynamoDB.deleteExpired();
    if (!this.isNearExpiry) await this.send();
  }

  /** Sends the key with another amount. The response must not invite a second payment beside one that may exist. */
  async misuse() {
    const { world, name } = this;
    const mayHavePaid = this.service.referee.atStripe.hasHad(this, 'succeeded', 'authorized', 'processing', 'pending');
    if (this.isNearExpiry || !(mayHavePaid || this.storedAtMs)) return;
    const onResponse = ({ statusCode, body }) => {
      world.require([412, 422, 503].includes(statusCode), 'changed response', () => `${name} was misused: ${body}`);
      const isInviting = statusCode === 422 && !this.storedAtMs && !body.includes('"outcome":"unknown"');
      world.require(!isInviting, 'false response', () => `${name} may have paid, yet a misuse got ${body}`);
    };
    await this.send({ ...this.body, amount: 777 }, { onResponse, purchase: this.purchase, objects: [] });
  }
}

function withClockOffset(world, make) {
  const { machine } = world.scheduler.current;
  const { skewMs } = machine;
  machine.skewMs = world.random.between(-world.maxSkewMs, world.maxSkewMs);
  const made = make();
  machine.skewMs = skewMs;
  return made;
}
