import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import type { Exchange } from '../../http/guard.js';
import { isProxyResponse, type Reply, statusOf, UnstorableBody } from '../../http/response.js';
import { Chain, type ChainState } from './chain.js';
import { type HttpEvent, resultOf } from './http-event.js';
import { callOf, type IdempotencyContext, type IdempotencyOptions, lambdaGuard } from './lambda-guard.js';

// Spelled out, because TypeScript cannot import Middy 7's types into CommonJS.
interface Request<Event, Write> extends ChainState {
  event: Event;
  context: IdempotencyContext<Write>;
  internal: Record<string, unknown>;
}

type Hook<Event, Write> = (request: Request<Event, Write>) => Promise<void>;
type Middleware<Event, Write> = { name: string } & Record<'before' | 'after' | 'onError', Hook<Event, Write>>;

// Where Powertools' middleware leaves the work of its `after` hooks, for middleware that returns early.
const POWERTOOLS_CLEAN_UPS = ['tracer', 'metrics', 'logger'].map((utility) => `powertools-for-aws.${utility}`);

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
  const running = new WeakMap<object, { after(): Promise<void>; onError(): Promise<void> }>();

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
  const { body } = isProxyResponse(reply.response) ? reply.response : { body: undefined };
  if (typeof body === 'object' && body !== null) {
    throw new TypeError(
      "idempotency(): the stored response's body is not text yet, and Middy skips the serializer for a replay. Wrap the handler instead, and the replay will work: .handler(withIdempotency(handler, options)).",
    );
  }
  request.response = resultOf(request.event, reply);
  for (const name of POWERTOOLS_CLEAN_UPS) {
    const cleanUp = request.internal[name];
    if (typeof cleanUp === 'function') await cleanUp(request);
  }
  request.earlyResponse = request.response;
}

function follow<Write>(request: Request<HttpEvent, Write>, exchange: Exchange<Write>) {
  const { event } = request;
  /** The status of a response that has passed our `after` hook. The handler's work then stands. */
  let passedStatus: number | undefined;
  const chain = new Chain(request, end, () => passedStatus ?? exchange.discard());

  // Middy passes its timeout's response off as the handler's. But that timeout is a timer, and no timer fires within
  // one turn of the event loop. So a response in the same turn as the first write is the handler's own.
  let wroteLast: Promise<boolean> | undefined;
  let isCommitting = false;
  const { operation } = exchange;
  const { write } = operation;
  operation.write = (...call) => {
    write(...call);
    if (isCommitting) return;
    if (chain.hasAnswer) wroteLast = Promise.resolve(false);
    wroteLast ??= new Promise((resolve) => queueMicrotask(() => process.nextTick(() => resolve(chain.hasAnswer))));
  };
  request.context.idempotency = operation;

  async function end(response: unknown): Promise<unknown> {
    const { error } = request;
    const isHandlerError = chain.hasFailed && passedStatus === undefined;
    if (isHandlerError) exchange.discard();
    else if (wroteLast && !((await wroteLast) && (await wroteLast))) {
      await exchange.abandon();
      throw new TypeError(
        'write(): behind .use(idempotency()), call it just before the handler returns, with nothing awaited in between. No write was made. To write earlier, use .handler(withIdempotency(handler)).',
      );
    }
    isCommitting = true;

    if (chain.hasFailed && passedStatus !== undefined) {
      // Perhaps a validator refused the response, so no retry may get it.
      await exchange.finish({ statusCode: passedStatus, body: new UnstorableBody('a later hook threw') });
    } else if (!exchange.isIdle() && isMiddyTimeout(error)) {
      return resultOf(event, await exchange.abandon());
    } else if (!exchange.isIdle() && saysTimedOut(response) && !exchange.willStore(response)) {
      await exchange.abandon();
    } else if (isHandlerError && (response === undefined || statusOf(response) < 400)) {
      const reply = await exchange.fail(error);
      if (reply) return resultOf(event, reply);
    } else {
      return resultOf(event, await exchange.finish(response));
    }
    return response;
  }

  return {
    after() {
      passedStatus = statusOf(request.response);
      return chain.endAfterHooks();
    },
    onError: () => chain.endNow(),
  };
}

const isMiddyTimeout = (error: Error | null | undefined): boolean =>
  error?.name === 'TimeoutError' && Object(error.cause).package === '@middy/core';

/** Whoever gave such a response has said that the work may be going on. */
const saysTimedOut = (response: unknown): boolean => [408, 504].includes(statusOf(response));
