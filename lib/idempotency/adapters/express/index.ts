import type { IncomingMessage, ServerResponse } from 'node:http';
import type { NextFunction, Request, Response } from 'express';
import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import type { Operation } from '../../core/operation.js';
import { Guard } from '../../http/guard.js';
import type { AppOptions } from '../../http/options.js';
import { lazyDynamoDBStore } from '../../stores/dynamodb/lazy-store.js';
import { admit, runHandler, runRest } from './route.js';

export type IdempotencyOptions<Write = DynamoDBWrite> = AppOptions<Request, Response, Write>;

/** What is added to `res.locals`. An `ifConditionFails` responds through `res`, as the handler does. */
export type IdempotencyLocals<Write = DynamoDBWrite> = { idempotency: Operation<unknown, Write> };

// Declared with Node's types, as Express's own middleware is, so that a route keeps the types of its parameters.
type Middleware = (req: IncomingMessage, res: ServerResponse, next: (error?: unknown) => void) => void;

/**
 * Runs a route's handler once per `Idempotency-Key`, and gives every repeat the same response. The operation is
 * `res.locals.idempotency`.
 */
export function withIdempotency<
  Write = DynamoDBWrite,
  Req extends IncomingMessage = Request,
  Locals = Response['locals'],
>(
  handler: (
    req: Req,
    res: Response<unknown, Locals & IdempotencyLocals<NoInfer<Write>>>,
    next: NextFunction,
  ) => unknown,
  options: IdempotencyOptions<Write>,
): Middleware {
  if (typeof handler !== 'function') throw new TypeError('withIdempotency(): the first argument must be a function.');
  return protect(new Guard('withIdempotency()', options, lazyDynamoDBStore), (...call) =>
    runHandler(...call, handler as never),
  );
}

/**
 * The same as middleware, for routes that queue no writes. It cannot see a handler end, so after a response that is
 * not stored the key stays in use until its lease ends.
 */
export function idempotency<Write = DynamoDBWrite>(options: IdempotencyOptions<Write>): Middleware {
  return protect(new Guard('idempotency()', options, lazyDynamoDBStore), runRest);
}

function protect<Write>(guard: Guard<Request, Response, Write>, run: typeof runRest<Write>): Middleware {
  return (req, res, next) => {
    admit(guard, req as Request, res as Response)
      .then((exchange) => exchange && run(exchange, req as Request, res as Response, next))
      // Express 4 does not catch a rejected promise.
      .catch((error: unknown) => next(error || new Error('The handler threw without an error.')));
  };
}
