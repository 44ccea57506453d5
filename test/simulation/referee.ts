import { Watcher } from './watcher.js';

const OUR_ID = /^(?:pay|re)_([0-9a-f]{32})/;
const EXPECTED_ERROR =
  /"error":"(ProviderError|DeadlineError|TimeoutError|InternalServerError|Transaction|IdempotencyError[^"]*(key_in_use|store_unavailable))/;

/** Whether a payment or a refund, ours or Stripe's, has not ended with nothing. */
export const isLive = ({ status }) => status !== 'failed' && status !== 'canceled';

/** Watches the store and the logs while a schedule runs, and knows which request caused what. */
export class Referee {
  requests = [];
  /** The latest item of each payment and refund. */
  records = new Map();
  /** Called when the service has left work for its background tasks. */
  onUnresolved = () => {};
  /** The log lines that raise these alarms. */
  alarms = { DuplicateCharges: [], StuckOutcomes: [] };
  #requestByOperation = new Map();

  constructor(service) {
    this.service = service;
    this.world = service.world;
    this.atStripe = new Watcher(this);
    this.world.dynamoDB.onWrite = (changes, writer) => {
      for (const { tableName, item, old } of changes) {
        if (tableName === 'keys') this.#onKeyWrite(item, old, writer);
        else if (item?.kind === 'payment' || item?.kind === 'refund') this.#onRecordWrite(item, old, writer);
      }
    };
  }

  /** The request behind one of our ids, or behind a Stripe idempotency key that starts with one. */
  requestOf(id) {
    return this.#requestByOperation.get(OUR_ID.exec(id)?.[1]);
  }

  #onKeyWrite(item, old, writer) {
    const { world } = this;
    const oldResponseLives = old?.answer && old.expiresAtMs > world.nowMs + world.maxSkewMs;
    world.require(!oldResponseLives, 'changed response', () => `${writer.name} overwrote a stored response`);
    writer.hasHeldKey = true;
    this.#requestByOperation.set(item.operationId.replaceAll('-', ''), writer.caller);
    if (item.answer) writer.caller.storedAtMs ??= world.nowMs;
    if (item.state === 'running' && item.attempt > (old?.attempt ?? 1)) world.count('takeovers');
  }

  #onRecordWrite(item, old, writer) {
    const { world, service } = this;
    const { id, status, version, event, providerId } = item;
    this.records.set(id, item);
    const step = version - (old?.version ?? 0);
    const isSilent = step === 0 && status === (old?.status ?? 'unresolved');
    const hasRightEvent = isSilent || (step === 1 && event && status !== 'unresolved');
    world.require(hasRightEvent, 'events', () => `${id} became ${status} at version ${version}, with event ${event}`);
    const keepsId = !old?.providerId || old.providerId === providerId;
    world.require(keepsId, 'changed id', () => `${id} went from ${old.providerId} to ${providerId}`);

    const request = this.requestOf(id);
    if (providerId && !service.stripe.byId.has(providerId) && request) request.isElsewhere = true;
    if (item.kind === 'refund' && !old && status === 'unresolved') this.#checkAmountIsLeft(item);
    if (old?.status === 'unresolved' && request !== writer.caller && (item.ending || !isLive(item))) {
      if (!old.ending && writer.caller?.action !== 'cancelPayment') world.count('abandoned');
      request.wasEndedByOthers = true;
    }
  }

  #checkAmountIsLeft({ id, paymentId }) {
    const refunds = [...this.records.values()].filter((item) => item.kind === 'refund' && item.paymentId === paymentId);
    const total = refunds.filter(isLive).reduce((sum, { amount }) => sum + amount, 0);
    const isOverdrawn = total > this.records.get(paymentId).amountCaptured;
    const isReserved = refunds.some((other) => other.id !== id && other.status === 'unresolved');
    this.world.require(!(isOverdrawn && isReserved), 'reserved amount', () => `${id} takes what another may have used`);
  }

  onLog(line) {
    const { world } = this;
    world.scheduler.current.logs?.push(line);
    world.trace(() => line.replace(/,"(_aws|stack)":.*/, '}'));
    world.require(!line.includes('s3cr3t'), 'leak', () => `a client secret is in ${line}`);
    if (/"StuckOutcomes":[1-9]/.test(line)) this.alarms.StuckOutcomes.push(line);
    if (line.includes('"DuplicateCharges":1')) {
      this.alarms.DuplicateCharges.push(line);
      const isTrue = this.atStripe.surprises.some(({ object }) => line.includes(object.id));
      return world.require(isTrue, 'false alarm', () => line);
    }
    // Anything else is a bug in the code, even if a retry would hide it.
    world.require(!line.includes('"error":') || EXPECTED_ERROR.test(line), 'unexpected error', () => line);
  }
}
