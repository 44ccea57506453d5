import { ATTEMPT_IS_OVER_AFTER_MS, KeyedRequest } from './keyed-request.js';
import { HOUR, MINUTE, SECOND } from './scheduler.js';

const METHODS = [
  ...['pm_card_visa', 'pm_card_visa', 'pm_card_visa', 'pm_card_pendingRefund', 'pm_bank_processing'],
  ...['pm_bank_processing', 'pm_card_authenticationRequired', 'pm_card_authenticationRequired'],
  ...['pm_card_visa_chargeDeclined', 'pm_unknown', 'pm_unusable', 'pm_unusableSilently'],
];

/** One order of one tenant's shop: its payments, which share the reference if it has one, and what follows them. */
export class Purchase {
  payments = [];
  #followUps = [];
  #keys = 0;

  /** Both tenants use the same names, and so the same keys and references. */
  constructor(service, user, name, hasReference = false) {
    Object.assign(this, { service, user, name, world: service.world, reference: hasReference ? name : undefined });
  }

  onPaymentSeen({ nextAction, providerId }) {
    if (nextAction) this.service.onClientSecret(providerId);
  }

  newPayment(fields, key) {
    const { user, reference } = this;
    const body = { amount: 1000, currency: 'usd', description: user, reference, ...fields };
    this.payments.push(new KeyedRequest(this, 'createPayment', { key, body }));
    return this.payments.at(-1);
  }

  async play() {
    const { random } = this.world;
    this.givingUpChance = random.pick([0.1, 0.1, 0.8]);
    const payments = this.reference && !this.#isAboutRefunds ? random.pick([2, 2, 3]) : 1;
    this.#start(random.between(0, 20 * SECOND), () => this.#pay());
    for (let count = 1; count < payments; count++) this.#start(this.#someTimeMs(), () => this.#pay());
    while (this.#followUps.length > 0) await Promise.all(this.#followUps.splice(0));
  }

  /** A payment gets a 503 and is left. Its caller comes back just when another key, or the reconciler, gives up on it. */
  async playLateReturn() {
    const { world, service } = this;
    const { scheduler, random } = world;
    const { troubleFor } = service;
    const fields = { paymentMethod: 'pm_card_visa', captureMethod: 'manual' };
    const first = this.newPayment(fields, this.#newKey());
    const serverError = { when: 'later', finishesAfterMs: 15 * MINUTE + this.#someTimeMs() };
    service.troubleFor = ({ action }) => (action === 'confirm' ? { serverError } : {});
    await first.send();
    service.troubleFor = troubleFor;
    world.healedAtMs += 15 * MINUTE;
    await scheduler.sleep(15 * MINUTE + 5 * SECOND);
    const givingUp = this.reference ? this.newPayment(fields).sendUntilFinal() : service.settle();
    await scheduler.sleep(random.between(0, SECOND));
    await Promise.all([givingUp, first.sendUntilFinal()]);
  }

  get #isAboutRefunds() {
    return this.world.race?.includes('refund');
  }

  #start(delayMs, action) {
    this.#followUps.push(this.world.scheduler.sleep(delayMs).then(action));
  }

  #someTimeMs() {
    return this.world.someTimeMs(20 * SECOND, 20 * SECOND, 30 * MINUTE, 30 * HOUR);
  }

  /** How many times a client sends before it gives up for good. */
  #patience() {
    const { random } = this.world;
    return random.chance(this.givingUpChance) ? random.pick([1, 1, 1, 2, 3]) : Infinity;
  }

  #newKey() {
    return this.world.random.chance(0.4) ? undefined : `${this.name}-${++this.#keys}`;
  }

  async #pay(key = this.#newKey(), isLastTry = false) {
    const { random } = this.world;
    const fields = {
      paymentMethod: random.pick(this.world.race ? ['pm_card_visa'] : METHODS),
      captureMethod: random.pick(['manual', undefined]),
      customer: random.chance(0.3) ? random.pick(['cus_1', 'cus_1', 'cus_1', 'cus_unknown']) : undefined,
    };
    const request = this.newPayment(fields, key);
    let willCancel = false;
    request.onUnknownOutcome = (paymentId) => {
      if (random.chance(0.1)) this.#start(0, () => request.misuse());
      if (willCancel || random.chance(0.75)) return;
      willCancel = true;
      this.#start(this.#someTimeMs(), () => this.#cancelAndPayAgain(paymentId, isLastTry));
    };
    const told = await request.sendUntilFinal(this.#patience());
    if (!told || told.statusCode === 412) return;
    if (told.statusCode === 409) {
      if (!isLastTry && random.chance(0.3)) await this.#cancelAndPayAgain(told.paymentId);
      return;
    }
    if (told.statusCode === 201) this.#followUp(told, fields);
    await this.#sendAgain(request);
    if (key && !isLastTry && random.chance(0.1)) await this.#reuseAfterTtl(request);
  }

  async #cancelAndPayAgain(paymentId, isLastTry) {
    const told = await this.#ask('cancelPayment', paymentId);
    if (told?.statusCode === 200 && this.reference && !isLastTry) await this.#pay(undefined, true);
  }

  #followUp({ id, status }, { captureMethod }) {
    const { random } = this.world;
    const later = (action, bodies = [{}]) =>
      this.#start(this.#someTimeMs(), () => this.#ask(action, id, random.pick(bodies)));
    if (random.chance(status === 'succeeded' ? 0.05 : 0.25)) later('cancelPayment');
    if (status === 'requires_action' && random.chance(0.5)) this.#start(this.#someTimeMs(), () => this.#read(id));
    const captures = captureMethod === 'manual' ? random.pick([0, 1, 1, 2]) : 0;
    for (let count = 0; count < captures; count++) later('capturePayment', [{}, { amount: 700 }]);
    const usualRefunds = status === 'succeeded' ? [0, 0, 1, 2] : [0, 0, 0, 0, 1];
    const refunds = this.#isAboutRefunds ? 3 : random.pick(usualRefunds);
    const references = random.pick([[undefined], ['return-1'], ['return-1'], ['return-1', 'return-1', 'return-2']]);
    const bodies = references.flatMap((reference) =>
      [undefined, 300, 300, 600].map((amount) => ({ amount, reference })),
    );
    for (let count = 0; count < refunds; count++) later('createRefund', bodies);
  }

  async #ask(action, paymentId, body) {
    const request = new KeyedRequest(this, action, { key: this.#newKey(), paymentId, body });
    const told = await request.sendUntilFinal(this.#patience());
    if (told && this.world.random.chance(0.3)) this.#start(0, () => this.#sendAgain(request));
    return told;
  }

  #read(id) {
    const onResponse = ({ body }) => this.onPaymentSeen(JSON.parse(body));
    return this.service.call('getPayment', { method: 'GET', user: this.user, id }, { onResponse });
  }

  async #sendAgain(request) {
    await request.repeat();
    if (request.action !== 'cancelPayment' && this.world.random.chance(0.2)) await request.misuse();
  }

  async #reuseAfterTtl({ key, storedAtMs, ttlMs }) {
    const { scheduler, random, dynamoDB } = this.world;
    await scheduler.sleepUntil(storedAtMs + ttlMs + ATTEMPT_IS_OVER_AFTER_MS);
    if (random.chance(0.5)) dynamoDB.deleteExpired();
    this.world.count('keysReusedAfterTtl');
    await this.#pay(key, true);
  }
}
