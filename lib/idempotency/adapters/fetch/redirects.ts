import type { Operation } from '../../core/operation.js';

const NEXT_REDIRECT = /^NEXT_REDIRECT;\w+;(?<location>.*);(?<status>3\d\d);$/s;

/** Calls a handler. Frameworks redirect by throwing, and such a redirect is the handler's response. */
export async function responseOrRedirect(handle: () => Response | Promise<Response>): Promise<Response> {
  try {
    return await handle();
  } catch (thrown) {
    const redirect = redirectOf(thrown);
    if (!redirect) throw thrown;
    return redirect;
  }
}

/** What is thrown out of a step or a transaction has left it unfinished, so it must not become the response. */
export function refuseRedirectsInSteps<Write>(operation: Operation<Response, Write>): void {
  const { step, transaction } = operation;
  const refuse = (what: string, name: string) => (thrown: unknown) => {
    if (!redirectOf(thrown)) throw thrown;
    // The redirect is not given as the cause, since Next.js would find it there and follow it.
    throw new TypeError(`${what}(): a redirect inside ${JSON.stringify(name)} left it unfinished. Redirect after it.`);
  };
  operation.step = (name, work, options) => step(name, work, options).catch(refuse('step', name));
  operation.transaction = (name, work) => transaction(name, work).catch(refuse('transaction', name));
}

function redirectOf(thrown: unknown): Response | undefined {
  const { digest, status, location, headers } = Object(thrown);
  // Next.js throws an error. Any other error may be an HTTP client's, about a redirect that it met.
  if (thrown instanceof Error) return redirectTo(NEXT_REDIRECT.exec(String(digest))?.groups ?? {});
  // React Router throws a response.
  if (headers instanceof Headers && isRedirect(status) && headers.has('location')) return thrown as Response;
  // SvelteKit throws an object with these two.
  return redirectTo({ status, location });
}

const isRedirect = (status: number): boolean => status >= 300 && status <= 308;

function redirectTo({ status, location }: Record<string, unknown>): Response | undefined {
  if (!isRedirect(Number(status)) || typeof location !== 'string') return undefined;
  return new Response(null, { status: Number(status), headers: { location } });
}
