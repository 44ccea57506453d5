import type { ServerResponse } from 'node:http';

const LAST_EVENTS = ['finish', 'close'];

/** The `res` that a wrapped handler gets. Timeouts and error handlers respond through the original, and so are told apart. */
export class HandlersResponse<Response extends ServerResponse> {
  readonly res: Response;
  /** Whether a call through `res` is running now. */
  isCalling = false;
  private readonly outerListeners: unknown[];

  constructor(private readonly original: Response) {
    this.outerListeners = [...original.rawListeners('finish'), ...original.rawListeners('close')];
    const method: ProxyHandler<() => unknown> = {
      apply: (target, self, args) => {
        const { isCalling } = this;
        this.isCalling = true;
        try {
          const result = Reflect.apply(target, self, args);
          return result === original ? this.res : result;
        } finally {
          this.isCalling = isCalling;
        }
      },
    };
    this.res = new Proxy(original, {
      get: (target, name) => {
        const member: unknown = Reflect.get(target, name);
        return typeof member === 'function' && !this.isCalling ? new Proxy(member as () => unknown, method) : member;
      },
      set: (target, name, value) => Reflect.set(target, name, value),
    });
  }

  /** For a handler that waits for its response to go out, as with `pipeline`, while the response waits for the handler. */
  announceEnd(): void {
    for (const event of LAST_EVENTS) {
      for (const listener of this.original.rawListeners(event)) {
        if (this.outerListeners.includes(listener)) continue;
        this.original.off(event, listener as () => void);
        listener.call(this.res);
      }
    }
  }
}
