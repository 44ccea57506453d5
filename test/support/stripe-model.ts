import { StripeLedger } from './stripe-ledger.js';
import { read } from './stripe-reads.js';
import { expand, stripeError } from './stripe-replies.js';
import { WRITES } from './stripe-writes.js';

export { stripeError };

/**
 * One Stripe account as Stripe's documentation describes it, with no transport: the test server and the simulation
 * both put the real SDK in front of it. This class has what comes before an endpoint: secrets, rate limit and keys.
 */
export class StripeModel extends StripeLedger {
  keys = new Map();
  /** Stripe promises 24 hours at least. */
  keysKeptMs = 24 * 3600_000;
  /** Secrets that open this account besides `secretKey`, as during a rotation. */
  otherSecrets = new Set();
  /** Responses to the next POSTs that come before the idempotency layer, and so are not stored. See `isAimedAt`. */
  earlyErrors = [];
  /** Responses to the next GETs. */
  readErrors = [];
  /** While true, every list responds with 500. Reads by id still work. */
  areListsDown = false;
  /**
   * For the next POSTs, a stored 500 `after` the work, `instead` of it, with the work left for `later`, or `halfway`:
   * with the payment method on the intent, and the charge left for later. A `delayed` request gets a 504 on its way, and
   * has not reached Stripe yet. `{ when, status, on }` gives another status, such as 424, or aims it: see `isAimedAt`.
   */
  serverErrors = [];
  /**
   * Work that got a 500, or was delayed. Call one at any later time: it meets the objects as they are then. An object
   * that it makes has the request's time, unless it is given another.
   */
  deferred = [];
  /** For the next confirms, the payment method that the bank acts as. So one card can be declined, and then pass. */
  bankAnswers = [];
  /** Stripe cancels an intent that is confirmed too often, at a limit that varies. */
  confirmLimit = 50;
  /** Requests a second that each endpoint takes. */
  rateLimit = Infinity;
  /** By endpoint, such as `GET /v1/payment_intents/:id`: all requests, and those over the rate limit. */
  requests = {};
  rateLimited = {};
  /** While a request's work is done, and so during `onChange`: `{ id, idempotency_key }`, as events give it. */
  currentRequest = undefined;
  #recentRequests = {};

  /** `name` goes into ids, to keep those of two accounts apart. */
  constructor({ now = Date.now, secretKey = 'sk_test_dummy', name = '' } = {}) {
    super({ now, name, livemode: secretKey.includes('_live_') });
    this.secretKey = secretKey;
  }

  /** What Stripe may do to any key after 24 hours. */
  forgetKeys() {
    this.keys.clear();
  }

  accepts({ authorization = '' }) {
    const secret = authorization.replace('Bearer ', '');
    return secret === this.secretKey || this.otherSecrets.has(secret);
  }

  /** Takes a request. Its key is in use until the returned function is called, which does the work and responds. */
  begin(request) {
    const requestId = this.newId('req');
    const finish = this.#route(request, requestId);
    return () => {
      const response = finish();
      const date = new Date(this.now()).toUTCString();
      return { ...response, headers: { date, 'request-id': requestId, ...response.headers } };
    };
  }

  #route(request, requestId) {
    const { method, url, headers, body } = request;
    if (!this.accepts(headers)) return () => stripeError(401, { message: 'Invalid API Key.' });
    const [path, query = ''] = url.split('?');
    const [, , resource, id] = path.split('/');
    const endpoint = `${method} ${id ? path.replace(`${resource}/${id}`, `${resource}/:id`) : path}`;
    if (!this.admit(endpoint)) return () => stripeError(429, { code: 'rate_limit', message: 'Too many requests.' });
    if (method === 'GET') {
      if (this.areListsDown && !id) return () => serverError();
      return () => this.readErrors.shift() ?? read(this, resource, id, new URLSearchParams(query));
    }

    const write = WRITES[endpoint];
    if (!write) return () => stripeError(404, { message: 'Unrecognized request URL.' });
    const form = new URLSearchParams(body);
    const early = takeFault(this.earlyErrors, request) ?? unknownParameterIn(form, write) ?? write.check(form);
    if (early) return () => early;

    const key = headers['idempotency-key'] ?? requestId;
    const parameters = `${path}?${body}`;
    const known = this.keys.get(key);
    if (known && this.now() - known.atMs < this.keysKeptMs) return () => repeat(known, parameters);
    const missing = write.find(form, this, id);
    if (missing) return () => missing;

    const failure = takeFault(this.serverErrors, request);
    if ((failure?.when ?? failure) === 'delayed') {
      return () => {
        this.deferred.push(() => this.begin(request)());
        return serverError(504);
      };
    }
    const entry = { parameters, requestId, atMs: this.now(), reply: undefined };
    this.keys.set(key, entry);
    const work = (atMs = entry.atMs) => {
      this.currentRequest = { id: requestId, idempotency_key: key };
      const response = write.run(form, this, atMs, id);
      this.currentRequest = undefined;
      return expand(response, form, this);
    };
    const startWork = () => write.runHalf?.(form, this, entry.atMs, id) ?? work;
    return () => {
      entry.reply = failure ? this.#fail(failure, work, startWork) : work();
      return entry.reply;
    };
  }

  #fail(failure, work, startWork) {
    const { when = failure, status } = failure;
    if (when === 'after') work();
    if (when === 'later') this.deferred.push(work);
    if (when === 'halfway') this.deferred.push(startWork());
    return serverError(status);
  }

  admit(endpoint) {
    this.requests[endpoint] = (this.requests[endpoint] ?? 0) + 1;
    if (this.rateLimit === Infinity) return true;
    const nowMs = this.now();
    const recent = (this.#recentRequests[endpoint] ?? []).filter((atMs) => atMs > nowMs - 1000);
    this.#recentRequests[endpoint] = recent;
    const hasRoom = recent.length < this.rateLimit;
    if (hasRoom) recent.push(nowMs);
    else this.rateLimited[endpoint] = (this.rateLimited[endpoint] ?? 0) + 1;
    return hasRoom;
  }
}

const serverError = (status = 500) => stripeError(status, { type: 'api_error', message: 'Something went wrong.' });

/** What a POST does: `create`, `confirm`, `update`, `capture`, `cancel` or `refund`. A create that confirms is a `confirm`. */
export function actionOf({ url, body }) {
  const [, , resource, id, action = 'update'] = url.split('/');
  if (resource === 'refunds') return 'refund';
  if (id) return action;
  return /(^|&)confirm=true/.test(body) ? 'confirm' : 'create';
}

/** A fault with `on` waits for that action. Any other passes over a `create`, which cannot move money. */
export const isAimedAt = (request, on) => (on ? actionOf(request) === on : actionOf(request) !== 'create');

function takeFault(faults, request) {
  const index = faults.findIndex(({ on }) => isAimedAt(request, on));
  return index < 0 ? undefined : faults.splice(index, 1)[0];
}

function unknownParameterIn(form, { parameters }) {
  const param = [...form.keys()].find((name) => !parameters.test(name) && !name.startsWith('expand['));
  return param && stripeError(400, { code: 'parameter_unknown', param, message: 'Unknown parameter.' });
}

function repeat(known, parameters) {
  if (!known.reply) return stripeError(409, { type: 'idempotency_error', code: 'idempotency_key_in_use' });
  if (known.parameters !== parameters)
    return stripeError(400, { type: 'idempotency_error', message: 'Parameters differ.' });
  return { ...known.reply, headers: { 'idempotent-replayed': 'true', 'original-request': known.requestId } };
}

/** The account that a request's secret opens. If none does, the first one responds with 401. */
export const accountFor = (accounts, headers) => accounts.find((account) => account.accepts(headers)) ?? accounts[0];

export function eventTypeOf({ object, status, last_payment_error: error }) {
  if (object === 'refund') return status === 'failed' ? 'refund.failed' : 'refund.updated';
  if (object === 'dispute') {
    if (['won', 'lost', 'warning_closed'].includes(status)) return 'charge.dispute.closed';
    return status.endsWith('needs_response') ? 'charge.dispute.created' : 'charge.dispute.updated';
  }
  const names = {
    requires_payment_method: error ? 'payment_failed' : 'created',
    requires_confirmation: 'created',
    requires_capture: 'amount_capturable_updated',
  };
  return `payment_intent.${names[status] ?? status}`;
}

const eventIdOf = (object) => `evt_${object.id}_${object.status}`;

/** The snapshot event that Stripe would send about an object as it is now. `request` is the one that caused it. */
export function eventAbout(object, type = eventTypeOf(object), request = { id: null, idempotency_key: null }) {
  const [created, livemode] = [Math.floor((object.changedAtMs ?? Date.now()) / 1000), object.livemode ?? false];
  return JSON.stringify({ id: eventIdOf(object), object: 'event', type, created, livemode, request, data: { object } });
}

/** The thin event, which only names the object. */
export function thinEventAbout(object, type = eventTypeOf(object), request = undefined) {
  return JSON.stringify({
    id: eventIdOf(object),
    object: 'v2.core.event',
    type: `v1.${type}`,
    created: new Date(object.changedAtMs ?? Date.now()).toISOString(),
    livemode: object.livemode ?? false,
    reason: request ? { type: 'request', request } : null,
    related_object: { id: object.id, type: object.object, url: `/v1/${object.object}s/${object.id}` },
  });
}
