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
