import type { FastifyReply } from 'fastify';

/** A stand-in for `reply` that only the handler gets. So what a timeout sends is never taken for the handler's own. */
export class HandlersReply {
  private readonly standIn: FastifyReply;
  private payloads: unknown[] = [];
  private onSend = () => {};
  /** Whether the handler has left its response to a callback that has not sent it yet. */
  isPending = false;

  /** `overtaken` ends the wait for a callback. */
  constructor(reply: FastifyReply, overtaken: Promise<unknown>) {
    const send = (payload: unknown) => {
      this.payloads.push(payload);
      this.isPending = false;
      this.onSend();
      return this.standIn;
    };
    // Fastify's own waits for the response to go out, which waits for the handler.
    const then = (resolve: () => void) => {
      this.isPending = this.payloads.length === 0;
      this.onSend = resolve;
      if (this.isPending) overtaken.then(() => resolve(), resolve);
      else resolve();
    };
    const members = new Map<PropertyKey, unknown>(Object.entries({ send, then }));
    this.standIn = new Proxy(reply, { get: (_reply, name) => members.get(name) ?? Reflect.get(reply, name) });
  }

  /** Waits until `handle` has both returned and responded, and gives its payload unsent. */
  async payloadOf(handle: (reply: FastifyReply) => unknown): Promise<unknown> {
    this.payloads = [];
    const result = handle(this.standIn);
    // A handler that returns nothing, not even a promise, sends from a callback.
    const returned = await (result === undefined ? this.standIn : result);
    const [payload, ...others] = returned === undefined ? this.payloads : [...this.payloads, returned];
    if (others.length > 0) throw new TypeError('The handler responded twice. Is a `return` missing?');
    if (payload instanceof Error) throw payload;
    return payload;
  }
}
