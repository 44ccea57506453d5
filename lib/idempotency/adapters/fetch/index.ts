import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import type { Operation } from '../../core/operation.js';
import { Guard } from '../../http/guard.js';
import type { AppOptions } from '../../http/options.js';
import { lazyDynamoDBStore } from '../../stores/dynamodb/lazy-store.js';
import { refuseRedirectsInSteps, responseOrRedirect } from './redirects.js';
import { readCopyOfBody, requestOfWeb, responseOfWeb, toWebResponse } from './web-messages.js';

export type IdempotencyOptions<Source = Request, Write = DynamoDBWrite> = AppOptions<Source, Source, Write>;

export type IdempotentRequest<Write = DynamoDBWrite> = Request & { readonly idempotency: Operation<Response, Write> };

type WithOperation<Source, Write> = Source &
  (Source extends Request ? IdempotentRequest<Write> : { readonly request: IdempotentRequest<Write> });

/**
 * Runs a `Request` to `Response` function once per `Idempotency-Key`, and gives every repeat the same response. Its
 * first argument may also hold the request in `request`, as in SvelteKit and React Router. The operation is
 * `request.idempotency`.
 */
export function withIdempotency<
  Source extends Request | { readonly request: Request } = Request,
  Write = DynamoDBWrite,
  Rest extends unknown[] = [],
>(
  handler: (source: WithOperation<Source, NoInfer<Write>>, ...rest: Rest) => Response | Promise<Response>,
  options: IdempotencyOptions<Source, Write>,
): (source: Source, ...rest: Rest) => Promise<Response> {
  if (typeof handler !== 'function') throw new TypeError('withIdempotency(): the first argument must be a function.');
  const guard = new Guard('withIdempotency()', options, lazyDynamoDBStore);

  return async (source, ...rest) => {
    const request = 'request' in source ? source.request : (source as Request);
    const readBody = (maxBytes: number) => readCopyOfBody(request, maxBytes);
    let notHeld: Response | undefined;
    const call = { request: requestOfWeb(request, readBody), source, context: source };
    const reply = await guard.run(call, async (exchange) => {
      const toNeutral = (respond: () => Response | Promise<Response>) =>
        responseOrRedirect(respond).then(responseOfWeb);
      const idempotency = exchange.operationFor(toNeutral);
      refuseRedirectsInSteps(idempotency);
      Object.assign(request, { idempotency });
      const response = await responseOrRedirect(() => handler(source as WithOperation<Source, Write>, ...rest));
      if (!exchange.attempt.isIdle) return responseOfWeb(response);
      notHeld = response;
      return undefined;
    });
    return notHeld ?? toWebResponse(reply);
  };
}
