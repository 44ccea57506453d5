import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import type { Timer } from '../../../shared/deadline.js';
import { RESPONSE_RESERVE_MS } from '../../core/times.js';
import type { Exchange } from '../../http/guard.js';
import { watchWrites } from '../../http/last-writes.js';
import { type Reply, statusOf, UnstorableBody } from '../../http/response.js';
import { Chain, type ChainState } from './chain.js';
import { type HttpEvent, resultOf } from './http-event.js';
import { callOf, type IdempotencyContext, type IdempotencyOptions, lambdaGuard } from './lambda-guard.js';

// Spelled out, because TypeScript cannot import Middy 7's types into CommonJS.
interface Request<Event, Write> extends ChainState {
  event: Event;
  context: IdempotencyContext<Write>;
  internal: Record<string, unknown>;
}

type Hooks = Record<'after' | 'onError', () => Promise<void>>;
type Hook<Event, Write> = (request: Request<Event, Write>) => Promise<void>;
type Middleware<Event, Write> = { name: string } & Record<'before' | 'after' | 'onError', Hook<Event, Write>>;

// Where Powertools' middleware leaves the work of its `after` hooks, for middleware that returns early.
const POWERTOOLS_CLEAN_UPS = ['tracer', 'metrics', 'logger'].map((utility) => `powertools-for-aws.${utility}`);

const NOT_LAST_ACT =
  'write(): behind .use(idempotency()), call it just before the handler returns, with nothing awaited in between. No write was made. To write earlier, use .handler(withIdempotency(handler)).';

/**
 * Middy middleware that runs a request once per `Idempotency-Key`, and gives every repeat the response that left Middy.
 * Call `write` as the handler's last act. To write anywhere, or to run `after` hooks for replays, use `withIdempotency`.
 */
// biome-ignore lint/suspicious/noExplicitAny: Middy hands this type to the handler, which may declare any HTTP event
export function idempotency<Event extends HttpEvent = any, Write = DynamoDBWrite>(
  options: IdempotencyOptions<Event, Write> = {},
): Middleware<NoInfer<Event>, Write> {
  const guard = lambdaGuard('idempotency()', options);
  // Middy runs every `onError`, even where `before` never ran, so only a request in here may touch its key.
  const running = new WeakMap<object, Hooks>();

  return {
    name: 'idempotency',
    async before(request) {
      const exchange = await guard.begin(callOf('idempotency()', request.event, request.context));
      if (exchange.kind === 'reply') return respondEarly(request, exchange);
      running.set(request, follow(request, exchange));
    },
    after: async (request) => running.get(request)?.after(),
    onError: async (request) => running.get(request)?.onError(),
  };
}

async function respondEarly<Write>(request: Request<HttpEvent, Write>, reply: Reply): Promise<void> {
  request.response = resultOf(request.event, reply);
  for (const name of POWERTOOLS_CLEAN_UPS) {
    const cleanUp = request.internal[name];
    if (typeof cleanUp === 'function') await cleanUp(request);
  }
  request.earlyResponse = request.response;
}

/** The `after` and `onError` hooks of a request that may run. */
function follow<Write>(request: Request<HttpEvent, Write>, exchange: Exchange<Write>): Hooks {
  const { event, context } = request;
  /** The status of a response that has passed our `after` hook. The handler's work then stands. */
  let passedStatus: number | undefined;
  const chain = new Chain(request, end, () => passedStatus ?? exchange.attempt.discard());
  // Middy passes its timeout's response off as the handler's.
  const wroteLast = watchWrites(exchange.attempt.operation, () => chain.hasAnswer);
  context.idempotency = exchange.attempt.operation;

  async function end(response: unknown): Promise<unknown> {
    const { failure } = chain;
    const hasPassed = passedStatus !== undefined;
    if (!(await wroteLast()) && (hasPassed || !failure)) {
      await exchange.abandon();
      throw new TypeError(NOT_LAST_ACT);
    }
    if (failure && hasPassed) {
      // Perhaps a validator refused the response, so no retry may get it.
      await exchange.finish({ statusCode: passedStatus, body: new UnstorableBody('a later hook threw') });
      return response;
    }
    if (!exchange.attempt.isIdle && hasTimedOut(failure?.error, response, context)) {
      const timedOut = await exchange.abandon();
      return response === undefined || exchange.willStore(response) ? resultOf(event, timedOut) : response;
    }
    if (failure) exchange.attempt.discard();
    // An error handler registered after this middleware may have made the error a response of its own.
    const isError = failure && (response === undefined || statusOf(response) < 400);
    const reply = await (isError ? exchange.fail(failure.error) : exchange.finish(response));
    return reply ? resultOf(event, reply) : response;
  }

  return {
    after() {
      passedStatus = statusOf(request.response);
      return chain.endAfterHooks();
    },
    onError: () => chain.endNow(),
  };
}

/** Whether Middy, the response or Lambda says that time is up. The handler may then still be running. */
function hasTimedOut(error: unknown, response: unknown, timer: Timer): boolean {
  const { name, cause } = Object(error);
  return (
    (name === 'TimeoutError' && cause?.package === '@middy/core') ||
    [408, 504].includes(statusOf(response)) ||
    Number(timer.getRemainingTimeInMillis?.()) < RESPONSE_RESERVE_MS
  );
}
