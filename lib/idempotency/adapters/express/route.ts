import { setImmediate as nextTurn } from 'node:timers/promises';
import type { NextFunction, Request, Response } from 'express';
import { type Exchange, failWith, type Guard, operationFor, refuseSecondPass } from '../../http/guard.js';
import { type ProxyResponse, statusOf } from '../../http/response.js';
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
  if (exchange.kind === 'reply') return res.headersSent ? undefined : void sendReply(res, exchange);
  // Node discards the unread body of a client that has left. The handler must not run without it.
  if (res.headersSent || (req.destroyed && !req.readableEnded)) return void (await exchange.forget());
  // serverless-express marks the body as read once any middleware waits, and a later parser would then skip it.
  if (readable) req.readable = true;
  res.locals.idempotency = exchange.operation;
  return exchange;
}

/** Middleware cannot see the handler end. So it takes no writes, and only a stored response ends the lease. */
export async function runRest<Write>(exchange: Exchange<Write>, req: Request, res: Response, next: NextFunction) {
  exchange.operation.write = () => {
    throw new TypeError(
      'write(): middleware cannot tell whether the handler finished. Wrap it instead: withIdempotency(handler, options).',
    );
  };
  if (exchange.isIdle()) {
    // The operation stays open for steps until the response is over.
    res.on('close', () => exchange.finish(undefined));
    return next();
  }
  const held = new HeldResponse(res, () => true);
  next();
  await settleUnseen(exchange, held, req);
}

async function settleUnseen<Write>(exchange: Exchange<Write>, held: HeldResponse, req: Request): Promise<void> {
  const response = await held.ended;
  if (!response) return void (await (exchange.isIdle() ? exchange.finish(undefined) : exchange.abandon()));
  const status = statusOf(response);
  // Without a route, these come from middleware or from Express itself. A 307 or 308 sends the same key elsewhere.
  if (!req.route && (status === 307 || status === 308)) await exchange.forget();
  else if (exchange.willStore(response) && (req.route || status < 400)) return commit(exchange, held, response);
  else await exchange.abandon();
  held.send({ kind: 'reply', response });
}

async function commit<Write>(exchange: Exchange<Write>, held: HeldResponse, response: ProxyResponse): Promise<void> {
  try {
    held.send(await exchange.finish(response));
  } catch (error) {
    // The app's error handler responds instead.
    held.letGo();
    throw error;
  }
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
  const held = new HeldResponse(res, () => !exchange.isIdle() && (own.isCalling || isPassedOn));
  const own = new HandlersResponse(res);
  req.res = own.res;
  const operation = operationFor(exchange, (respond) => held.replace(respond));
  const { write } = operation;
  operation.write = (...call) => {
    if (isPassedOn || !held.isOpen) throw new TypeError('write(): the response has been sent. Is a `return` missing?');
    write(...call);
    hasWrites = true;
  };

  let returned: Promise<unknown> | undefined;
  const failed = new Promise<never>((_resolve, reject) => {
    returned = (async () =>
      handler(req, own.res, (signal?: unknown) => {
        if (signal && signal !== 'route' && signal !== 'router') return reject(signal);
        if (hasWrites) return reject(new TypeError('write(): a handler that writes must respond, not call next().'));
        isPassedOn = true;
        next(signal);
      }))();
    returned.catch(reject);
  });
  const isOver = Promise.race([failed, returned]).then(() => true);
  const isOverNow = () => Promise.race([isOver, nextTurn(false)]);
  // An error is heard of below, perhaps after the commit.
  isOver.catch(() => {});

  let response: ProxyResponse | undefined;
  try {
    response = await Promise.race([failed, held.ended]);
    if (response && hasWrites && !(await isOverNow())) own.announceEnd();
    else if (response && !isPassedOn && !hasWrites && !exchange.willStore(response) && !(await isOverNow())) {
      // The caller need not wait, but the key does.
      held.send({ kind: 'reply', response });
    }
    if (!response || hasWrites || res.finished) await isOver;
  } catch (error) {
    held.letGo();
    const reply = await failWith(exchange, error);
    return res.headersSent ? undefined : held.send(reply);
  }
  if (!response || isPassedOn) await settleUnseen(exchange, held, req);
  else if (res.finished) await exchange.finish(response);
  else await commit(exchange, held, response);
  await Promise.race([failed, isOver]);
}
