import { setImmediate as nextTurn } from 'node:timers/promises';
import type { NextFunction, Request, Response } from 'express';
import { sendHeld } from '../../http/commit.js';
import { type Exchange, type Guard, refuseSecondPass } from '../../http/guard.js';
import { hasLostBody } from '../../http/node-request.js';
import { statusOf } from '../../http/response.js';
import { HandlersResponse } from './handlers-response.js';
import { HeldResponse } from './held-response.js';
import { requestOfExpress } from './request.js';
import { sendReply } from './response.js';

/** Gives the exchange if the request is to run. Otherwise it has been answered. */
export async function admit<Write>(
  guard: Guard<Request, Response, Write>,
  req: Request,
  res: Response,
): Promise<Exchange<Write> | undefined> {
  refuseSecondPass(res.locals.idempotency);
  const { readable } = req;
  const exchange = await guard.begin({ request: requestOfExpress(req), source: req, context: res });
  // A timeout may have responded meanwhile.
  const isTooLate = res.headersSent || hasLostBody(req);
  if (exchange.kind === 'reply' || isTooLate) {
    if (exchange.kind === 'exchange') await exchange.attempt.forget();
    else if (!isTooLate) sendReply(res, exchange);
    return undefined;
  }
  // serverless-express marks the body as read once any middleware waits, and a later parser would then skip it.
  if (readable) req.readable = true;
  res.locals.idempotency = exchange.attempt.operation;
  return exchange;
}

/** Middleware cannot see the handler end. So it takes no writes, and only a stored response ends the lease. */
export async function runRest<Write>(exchange: Exchange<Write>, req: Request, res: Response, next: NextFunction) {
  exchange.attempt.operation.write = () => {
    throw new TypeError(
      'write(): middleware cannot tell whether the handler finished. Wrap it instead: withIdempotency(handler, options).',
    );
  };
  const held = new HeldResponse(res, () => !exchange.attempt.isIdle);
  next();
  await settleUnseen(exchange, held, req);
}

async function settleUnseen<Write>(exchange: Exchange<Write>, held: HeldResponse, req: Request): Promise<void> {
  const response = await held.ended;
  const status = statusOf(response);
  // Without a route, an error or a redirect is that of middleware or of Express. A 307 or 308 sends the key elsewhere.
  if (!req.route && (status === 307 || status === 308)) await exchange.attempt.forget();
  else if (response && exchange.willStore(response) && (req.route || status < 400))
    return sendHeld(held, exchange.finish(response));
  else await exchange.abandon();
  if (response) held.send({ kind: 'reply', response });
}

/** Calls the handler, and commits its writes only if it has both sent the response and returned. */
export async function runHandler<Write>(
  exchange: Exchange<Write>,
  req: Request,
  res: Response,
  next: NextFunction,
  handler: (req: Request, res: Response, next: NextFunction) => unknown,
): Promise<void> {
  let hasWrites = false;
  let isPassedOn = false;
  const held = new HeldResponse(res, () => !exchange.attempt.isIdle && (own.isCalling || isPassedOn));
  const own = new HandlersResponse(res);
  req.res = own.res;
  const operation = exchange.operationFor((respond) => held.replace(respond));
  const { write } = operation;
  operation.write = (...call) => {
    if (isPassedOn || !held.isOpen) throw new TypeError('write(): the response has been sent. Is a `return` missing?');
    write(...call);
    hasWrites = true;
  };

  let failure: { error: unknown } | undefined;
  function fail(error: unknown): void {
    failure ??= { error };
    held.stopWaiting();
  }
  function ownNext(signal?: unknown): void {
    if (signal && signal !== 'route' && signal !== 'router') fail(signal);
    else if (hasWrites) fail(new TypeError('write(): a handler that writes must respond, and not call next().'));
    else {
      isPassedOn = true;
      next(signal);
    }
  }
  const returned = (async () => handler(req, own.res, ownNext))()
    .catch(fail)
    .then(() => true);

  const response = await held.ended;
  const needsEnd = hasWrites || !response || !(isPassedOn || exchange.willStore(response));
  if (needsEnd && !(await Promise.race([returned, nextTurn(false)]))) {
    // Without writes the caller need not wait for the handler, but the key does.
    if (response && hasWrites) own.announceEnd();
    else if (response) held.send({ kind: 'reply', response });
    await returned;
  }

  if (failure && needsEnd) {
    held.letGo();
    return held.send(await exchange.failOrRethrow(failure.error));
  }
  await (response && !isPassedOn ? sendHeld(held, exchange.finish(response)) : settleUnseen(exchange, held, req));
  await returned;
  if (failure) throw failure.error;
}
