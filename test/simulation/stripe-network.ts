import { accountFor, actionOf } from '../support/stripe-model.js';
import { carry } from './network.js';
import { SECOND } from './scheduler.js';

/** Stands where the Stripe SDK's HTTP client does. What goes wrong is up to `service.troubleFor`. */
export function callStripe(service, { method, url, headers, body }) {
  const { world, referee } = service;
  const { scheduler, random } = world;
  const actor = scheduler.current;
  const key = headers['Idempotency-Key'];
  const request = { method, url, body, headers: { authorization: headers.Authorization, 'idempotency-key': key } };
  const account = accountFor(service.accounts, request.headers);
  const isWrite = method === 'POST';
  const isCollection = /^\/v1\/\w+(\?|$)/.test(url);
  const action = isWrite ? actionOf(request) : undefined;
  const call = { actor, key, url, action, movesMoney: ['confirm', 'capture', 'refund'].includes(action) };
  referee.atStripe.onSend(call);
  if (!isWrite) world.count('stripeReads');
  const { fault = null, code = 'ECONNRESET', ...atStripe } = service.troubleFor(call);
  const troubles = [atStripe];
  let rejection;
  let isInFlight = false;

  function serve(_isRefused, reply) {
    // A request that is delivered twice meets the trouble once, but what Stripe turned away does not run later.
    const { earlyError, serverError } = troubles.shift() ?? {};
    rejection ??= earlyError;
    if (rejection) return reply(rejection);
    if (isInFlight) return undefined;
    isInFlight = true;
    account.serverErrors = serverError ? [serverError] : [];
    const arrivedAtMs = world.nowMs;
    const finish = account.begin(request);
    const isStoredError = serverError && account.serverErrors.length === 0;
    if (isStoredError) referee.atStripe.onStoredServerError(call);
    account.serverErrors = [];

    const respond = () => {
      const result = finish();
      isInFlight = false;
      world.trace(() => `  Stripe: ${result.status} to ${actor.name}${isStoredError ? ` (${serverError.when})` : ''}`);
      if (result.status === 429) world.count('rateLimited');
      if (result.status === 429 || result.status === 401) rejection = result;
      if (result.body.endsWith('"has_more":true}')) world.count('furtherPages');
      for (const work of account.deferred.splice(0)) finishLater(work, arrivedAtMs, serverError);
      reply(result);
    };
    const workMs = isWrite ? random.between(50, 3 * SECOND) : isCollection ? service.pageLatencyMs : 0;
    return workMs > 0 ? scheduler.after(workMs, respond) : respond();
  }

  function finishLater(work, arrivedAtMs, { finishesAfterMs, isBackdated }) {
    if (finishesAfterMs === undefined) return;
    service.expectChangeAt(arrivedAtMs + finishesAfterMs);
    scheduler.after(arrivedAtMs + finishesAfterMs - world.nowMs, () => {
      world.count(`late ${action}`);
      work(isBackdated ? arrivedAtMs : world.nowMs);
      if (action === 'confirm') service.onLateConfirm(account.byId.get(url.split('/')[3]), account, key);
    });
  }

  return new Promise((resolve, reject) => {
    const respond = (result) => {
      if (!result) return reject(Object.assign(new Error('The connection failed.'), { code }));
      return resolve({
        getStatusCode: () => result.status,
        getHeaders: () => result.headers,
        getRawResponse: () => ({}),
        toJSON: async () => JSON.parse(result.body),
      });
    };
    carry(world, actor, { describe: () => `${method} ${url} ${key ?? ''}`, serve, respond, fault });
  });
}
