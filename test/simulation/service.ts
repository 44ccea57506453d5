import Stripe from 'stripe';
import { FUNCTIONS, functionOf } from '../../lib/api/contract/definition.js';
import { runtimeFromEnvironment } from '../../lib/api/runtime/runtime.js';
import { toEnvironment } from '../../lib/api/runtime/settings.js';
import { httpEvent } from '../../lib/testing/events.js';
import { HANDLERS } from '../support/handlers.js';
import { StripeModel } from '../support/stripe-model.js';
import { LambdaFunction } from './lambda.js';
import { Referee } from './referee.js';
import { SECOND } from './scheduler.js';

const SETTINGS = {
  ...{
    mode: 'test',
    deploymentId: 'first',
    keysTable: 'keys',
    paymentsTable: 'payments',
    ttlSeconds: 86400,
    shards: 1,
  },
  ...{ secretKeyId: 'stripe', webhookSecretId: 'webhook', stripeApiUrl: 'http://127.0.0.1:1' },
};

/** The payments API in a world: the real handlers, runtime and Stripe SDK, with the Stripe account that they use. */
export class Service {
  pageLatencyMs = 0;
  /** Says what goes wrong with a call to Stripe: a `fault` on its way, an `earlyError` or a `serverError`. */
  troubleFor = () => ({});
  onLateConfirm = () => {};
  /** When the last change that is planned at Stripe will have happened. */
  quietAtMs = 0;
  settingsAreRightAtMs = 0;

  constructor(world, settings = {}) {
    const stripe = new StripeModel({ now: () => world.nowMs });
    Object.assign(this, { world, stripe, accounts: [stripe], settings: SETTINGS });
    this.secrets = { stripe: stripe.secretKey, webhook: 'whsec_dummy' };
    this.referee = new Referee(this);
    world.service = this;
    this.deploy(settings);
  }

  /** New invocations get new processes with these settings. Those that are running go on with the old ones. */
  deploy(changes) {
    this.settings = { ...this.settings, ...changes };
    const environment = toEnvironment(this.settings);
    const deployed = ([name, handlerFor]) => {
      const start = () => {
        process.env = environment;
        return handlerFor(Object.assign(runtimeFromEnvironment(), { writeLog: (line) => this.referee.onLog(line) }));
      };
      return [name, new LambdaFunction(this.world, name, FUNCTIONS[functionOf(name)].timeoutSeconds * SECOND, start)];
    };
    this.functions = Object.fromEntries(Object.entries(HANDLERS).map(deployed));
  }

  call(name, { id, ...request }, caller) {
    return this.functions[name].invoke({ ...httpEvent(request), pathParameters: { id } }, caller);
  }

  deliver(payload) {
    const signature = Stripe.webhooks.generateTestHeaderString({ payload, secret: this.secrets.webhook });
    this.world.count('webhooks');
    return this.call('stripeWebhook', { body: payload, headers: { 'stripe-signature': signature } });
  }

  reconcile() {
    const { reconcile } = this.functions;
    return Promise.all(Array.from({ length: this.settings.shards }, (_, shard) => reconcile.invoke({ shard })));
  }

  settle() {
    return this.functions.reconcile.invoke({ task: 'settle' });
  }

  expectChangeAt(timeMs) {
    this.quietAtMs = Math.max(this.quietAtMs, timeMs);
  }
}
