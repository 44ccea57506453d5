import type { Context, Env, MiddlewareHandler } from 'hono';
import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import type { Operation } from '../../core/operation.js';
import { fieldsOfFormData } from '../../http/body.js';
import { Guard, refuseSecondPass } from '../../http/guard.js';
import { watchWrites } from '../../http/last-writes.js';
import type { AppOptions } from '../../http/options.js';
import type { RequestBody } from '../../http/request.js';
import type { ProxyResponse, Reply } from '../../http/response.js';
import { lazyDynamoDBStore } from '../../stores/dynamodb/lazy-store.js';
import { readCopyOfBody, requestOfWeb, responseOfWeb, toWebResponse } from '../fetch/web-messages.js';

export type IdempotencyOptions<AppEnv extends Env = Env, Write = DynamoDBWrite> = AppOptions<
  Context<AppEnv>,
  Context<AppEnv>,
  Write
>;

export interface IdempotencyVariables<Write = DynamoDBWrite> {
  idempotency: Operation<Response, Write>;
}

/**
 * Hono middleware that runs a route once per `Idempotency-Key`, and gives every repeat the same response. Put it after
 * the app's authentication and CORS. The operation is `c.get('idempotency')`.
 */
// biome-ignore lint/suspicious/noExplicitAny: as in Hono's own middleware, so that `tenant` can read the app's variables
export function idempotency<AppEnv extends Env = any, Write = DynamoDBWrite>(
  options: IdempotencyOptions<AppEnv, Write>,
): MiddlewareHandler<{ Variables: IdempotencyVariables<NoInfer<Write>> }> {
  const guard = new Guard('idempotency()', options, lazyDynamoDBStore);

  return async (c: Context, next) => {
    refuseSecondPass(c.get('idempotency'));
    const request = requestOfWeb(c.req.raw, (maxBytes) => readBody(c, maxBytes));
    const exchange = await guard.begin({ request, source: c, context: c });
    // Those of earlier middleware, such as CORS. They belong to each request, and are not stored.
    const outerHeaders = new Headers(c.newResponse(null).headers);
    function replaceResponse(response: Response): void {
      // Otherwise Hono would copy the old response's headers onto the new one.
      c.res = undefined;
      c.res = response;
    }
    const send = (reply: Reply) => replaceResponse(toWebResponse(reply, outerHeaders));
    async function hold(response: Response): Promise<ProxyResponse> {
      const held = await responseOfWeb(response, outerHeaders);
      replaceResponse(new Response(null, { headers: outerHeaders }));
      return held;
    }

    if (exchange.kind === 'reply') return send(exchange);
    const operation = exchange.operationFor<Response>(async (respond) => hold(await respond()));
    c.set('idempotency', operation);

    const handlerIndex = c.req.routeIndex + 1;
    // Middleware between us and the handler, such as `timeout()`, may answer while the handler goes on.
    const isHandlerOver = () => c.req.routeIndex <= handlerIndex || exchange.attempt.isIdle;
    let hasAnswer = false;
    const wroteLast = watchWrites(operation, () => hasAnswer);
    const giveUp = async (error: unknown): Promise<Reply | undefined> => {
      if (isHandlerOver()) return exchange.fail(error);
      await exchange.abandon();
      return undefined;
    };

    let held: ProxyResponse | undefined;
    try {
      await next();
      hasAnswer = true;
      if (!c.finalized) throw new TypeError('The handler did not return a `Response`.');
      const { status } = c.res;
      // A 307 or 308 sends the same key elsewhere.
      if ((status === 307 || status === 308) && !reachedRoute(c)) return await exchange.attempt.forget();
      if (!c.error && !exchange.attempt.isIdle && (status < 400 || reachedRoute(c))) held = await hold(c.res);
      if (held && !isHandlerOver() && !(await wroteLast())) throw new TypeError(WROTE_EARLY);
    } catch (error) {
      const reply = await giveUp(error);
      if (!reply) throw error;
      return send(reply);
    }
    if (held && (isHandlerOver() || exchange.willStore(held))) return send(await exchange.finish(held));
    // Nothing is committed. Hono has made any error a response, which stands unless the key has a better one.
    const reply = (await giveUp(c.error)) ?? (held && { kind: 'reply', response: held });
    return reply && send(reply);
  };
}

const WROTE_EARLY =
  'write(): other middleware stands between idempotency() and the handler, so the handler may not have finished. No write was made. Put idempotency() directly before the handler.';

/** False if the response came from middleware behind `app.use`, or from `notFound`. */
function reachedRoute({ req }: Context): boolean {
  const route = req.matchedRoutes[req.routeIndex];
  return route?.method !== 'ALL' || route.handler.length < 2;
}

/** Hono keeps a body that earlier middleware, such as a validator, has read. */
async function readBody({ req }: Context, maxBytes: number): Promise<RequestBody> {
  const [firstReadAs] = Object.keys(req.bodyCache);
  if (firstReadAs === undefined) return readCopyOfBody(req.raw, maxBytes);
  if (firstReadAs === 'formData') return { kind: 'parsed', value: await fieldsOfFormData(await req.formData()) };
  return { kind: 'bytes', bytes: new Uint8Array(await req.arrayBuffer()) };
}
