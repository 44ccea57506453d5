import type { APIGatewayProxyEventV2, Context } from 'aws-lambda';
import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import type { HttpResponse } from '../../http/problem.js';
import { type HttpEvent, resultOf } from './http-event.js';
import { callOf, type IdempotencyContext, type IdempotencyOptions, lambdaGuard } from './lambda-guard.js';

// The first signature is for `middy().handler(…)`, whose event is `unknown`. Any event is checked when it arrives.
type Handler<Event, Result, Rest extends unknown[]> = ((
  event: unknown,
  context: Context,
  ...rest: Rest
) => Promise<Result>) &
  ((event: Event, context: Context, ...rest: Rest) => Promise<Result>);

/**
 * Runs a Lambda HTTP handler once per `Idempotency-Key`, and gives every repeat the same response. It needs no Middy.
 * Inside Middy, as `.handler(withIdempotency(handler))`, all middleware also sees replays and rejections.
 */
export function withIdempotency<
  Event extends HttpEvent = APIGatewayProxyEventV2,
  Result = unknown,
  Write = DynamoDBWrite,
  OwnContext extends Context = Context,
  Rest extends unknown[] = [],
>(
  handler: (
    event: Event,
    context: OwnContext & IdempotencyContext<NoInfer<Write>>,
    ...rest: Rest
    // biome-ignore lint/suspicious/noConfusingVoidType: the handler types of @types/aws-lambda return it
  ) => Result | Promise<Result> | void,
  options: IdempotencyOptions<Event, Write> = {},
): Handler<Event, Result | HttpResponse, Rest> {
  if (typeof handler !== 'function') throw new TypeError('withIdempotency(): the first argument must be a function.');
  const guard = lambdaGuard('withIdempotency()', options);
  const isMiddyStack = 'use' in handler && 'onError' in handler;

  // A test may call a handler with no context.
  return async (given: unknown, context = {} as Context, ...rest: Rest) => {
    if (handler.length > 2 && typeof rest[0] === 'function') {
      throw new TypeError('withIdempotency(): the handler takes a callback. Remove it, and return the response.');
    }
    const event = given as Event;
    const reply = await guard.run(callOf('withIdempotency()', event, context), ({ attempt: { operation } }) => {
      if (isMiddyStack) operation.write = refuseWrite;
      return handler(event, Object.assign(context as OwnContext, { idempotency: operation }), ...rest);
    });
    // What was stored has the type that the handler gave it.
    return resultOf(event, reply) as Result | HttpResponse;
  };
}

// Middy turns an error or a timeout into a response, which would commit the writes that were made so far.
function refuseWrite(): never {
  throw new TypeError(
    'write(): withIdempotency() is around a Middy stack. Put it inside: middy().use(…).handler(withIdempotency(handler)).',
  );
}
