/** The members of Middy's `request` that say how it ends. */
export interface ChainState {
  response: unknown;
  earlyResponse?: unknown;
  error: Error | null | undefined;
}

/**
 * Follows one request through Middy's hooks. Any hook may change the response, refuse it, or end the chain, and no hook
 * of ours runs last. But Middy ends by returning `request.response` from an async function, which calls its `then`.
 */
export class Chain {
  /** Whether the handler, Middy's timeout or a hook has given a response or an error. */
  hasAnswer = false;
  /** The first error. Error handlers may replace `request.error`. */
  failure: { readonly error: unknown } | undefined;
  private response: unknown;
  private isPassingHooks = false;

  /** `end` gets the last response, and gives what Middy returns instead. */
  constructor(
    request: ChainState,
    private end: ((response: unknown) => Promise<unknown>) | undefined,
    onError: () => void,
  ) {
    let { error } = request;
    const setResponse = (response: unknown) => {
      this.hasAnswer = true;
      if ('earlyResponse' in request) this.response = this.endingWith(response, {});
      else if (!this.isPassingHooks) this.response = response;
      else if (response !== this.response) this.response = this.endingWith(copyOf(response));
    };
    const setError = (next: ChainState['error']) => {
      error = next;
      if (this.isPassingHooks) this.response = undefined;
      this.isPassingHooks = false;
      this.failure ??= { error };
      onError();
    };
    Object.defineProperty(request, 'response', { get: () => this.response, set: setResponse });
    Object.defineProperty(request, 'error', { get: () => error, set: setError });
  }

  /** Ends when the remaining hooks have run, or now if the response cannot carry a `then` past them. */
  async endAfterHooks(): Promise<void> {
    const response = copyOf(this.response);
    if (!Object.isExtensible(response)) return this.endNow();
    this.isPassingHooks = true;
    this.response = this.endingWith(response);
  }

  async endNow(): Promise<void> {
    const { end } = this;
    this.end = undefined;
    if (end) this.response = await end(this.response);
  }

  private endingWith(response: unknown, carrier = Object.isExtensible(response) ? Object(response) : {}): unknown {
    if (!this.end) return response;
    const then = (resolve: (response: unknown) => void, reject: (error: unknown) => void) => {
      Reflect.deleteProperty(Object(response), 'then');
      this.response = response;
      this.endNow().then(() => resolve(this.response), reject);
    };
    return Object.defineProperty(carrier, 'then', { value: then, configurable: true });
  }
}

/** A handler may give one constant object to many requests. */
function copyOf(response: unknown): unknown {
  if (Array.isArray(response)) return [...response];
  return response?.constructor === Object ? { ...response } : response;
}
