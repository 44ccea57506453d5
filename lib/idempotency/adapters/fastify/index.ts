import type { FastifyInstance, FastifyReply, FastifyRequest, RouteHandlerMethod } from 'fastify';
import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import type { Operation } from '../../core/operation.js';
import { commitHeld } from '../../http/commit.js';
import { Guard } from '../../http/guard.js';
import type { AppOptions } from '../../http/options.js';
import { lazyDynamoDBStore } from '../../stores/dynamodb/lazy-store.js';
import { HandlersReply } from './handlers-reply.js';
import { addHooks, admit, HeldReply } from './held-reply.js';

/** For a store other than DynamoDB, add its type of write: `interface IdempotencyTypes { write: SqlWrite }`. */
// biome-ignore lint/suspicious/noEmptyInterface: an app extends it
export interface IdempotencyTypes {}

type Write = IdempotencyTypes extends { write: infer Declared } ? Declared : DynamoDBWrite;

// biome-ignore lint/suspicious/noExplicitAny: Fastify cannot carry the store's type from `register` to a route
export type IdempotencyOptions = AppOptions<FastifyRequest, FastifyReply, any>;

declare module 'fastify' {
  interface FastifyRequest {
    /** On routes that have `config.idempotency`. */
    idempotency: Operation<unknown, Write>;
  }
  interface FastifyContextConfig {
    /** Runs the route once per `Idempotency-Key`. Options replace those of the plugin. */
    idempotency?: boolean | Partial<IdempotencyOptions>;
  }
}

const IS_PROTECTED = Symbol('idempotency');

/** A Fastify plugin that runs a route once per `Idempotency-Key`, and gives every repeat the same response. */
export async function idempotency(app: FastifyInstance, options: IdempotencyOptions): Promise<void> {
  const guardWith = (own?: object) => new Guard('idempotency', { ...options, ...own }, lazyDynamoDBStore);
  const shared = guardWith();
  app.decorateRequest('idempotency');
  addHooks(app);
  app.addHook('onRoute', (route) => {
    const own = route.config?.idempotency;
    if (!own) return;
    route.handler = protect(own === true ? shared : guardWith(own), route.handler);
    route.config = Object.assign({ [IS_PROTECTED]: true }, route.config);
  });
  // Fastify tells a plugin only of later routes. An earlier one must not run unprotected.
  app.addHook('onRequest', ({ routeOptions: { config } }, _reply, done) => {
    if (!config?.idempotency || IS_PROTECTED in config) return done();
    done(new TypeError('idempotency: this route was added first. Put `await app.register(idempotency, …)` before it.'));
  });
}
// What fastify-plugin does: the hooks apply to the instance that registers the plugin.
Object.assign(idempotency, { [Symbol.for('skip-override')]: true });

function protect(guard: Guard<FastifyRequest, FastifyReply, Write>, handler: RouteHandlerMethod): RouteHandlerMethod {
  return async function (request, reply) {
    const exchange = await admit(guard, request, reply);
    if (!exchange) return reply;
    let mustHold = false;
    const held = new HeldReply(reply, () => mustHold);
    const own = new HandlersReply(reply, held.ended);
    function serialize(payload: unknown) {
      if (!held.isOpen) return undefined;
      reply.send(payload);
      return held.ended;
    }

    request.idempotency = exchange.operationFor(async (respond) => {
      held.reopen();
      const response = await serialize(await own.payloadOf(async () => respond()));
      if (!response) throw new Error('The response of `ifConditionFails` could not be sent.');
      return response;
    });
    if (!exchange.attempt.isIdle) reply.hijack = refuseHijack;
    const respond = async () => {
      const payload = await own.payloadOf((standIn) => handler.call(this, request, standIn));
      mustHold = !exchange.attempt.isIdle;
      return serialize(payload);
    };
    await commitHeld(exchange, held, respond(), () => !own.isPending);
    return reply;
  };
}

function refuseHijack(): never {
  throw new TypeError('idempotency: a hijacked reply cannot be stored. Respond with `reply.send`.');
}
