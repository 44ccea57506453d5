import type { FastifyReply } from 'fastify';

/**
 * Waits until a handler has both returned and responded, and gives its payload unsent. The handler gets a stand-in for
 * `reply`, so what a timeout sends is never taken for its own. Gives nothing if `overtaken` comes before its response.
 */
export async function payloadOf(
  handle: (reply: FastifyReply) => unknown,
  reply: FastifyReply,
  overtaken: Promise<unknown>,
): Promise<{ readonly payload: unknown } | undefined> {
  const payloads: unknown[] = [];
  let isWaiting = false;
  let onSent = () => {};
  const sent = new Promise<void>((resolve) => {
    onSent = resolve;
  });
  const members: Record<PropertyKey, unknown> = {
    __proto__: null,
    send(payload: unknown) {
      payloads.push(payload);
      onSent();
      return own;
    },
    // biome-ignore lint/suspicious/noThenProperty: `return reply` waits for the response, which must wait for the handler
    then(resolve: () => void) {
      isWaiting = true;
      Promise.race([sent, overtaken]).then(() => resolve(), resolve);
    },
  };
  const own: FastifyReply = new Proxy(reply, { get: (_reply, name) => members[name] ?? Reflect.get(reply, name) });

  const result = handle(own);
  // A handler that returns nothing, not even a promise, sends from a callback.
  const returned = await (result === undefined ? own : result);
  if (returned !== undefined) payloads.push(returned);
  if (payloads.length > 1) throw new TypeError('The handler responded twice. Is a `return` missing?');
  const [payload] = payloads;
  if (payload instanceof Error) throw payload;
  return isWaiting && payloads.length === 0 ? undefined : { payload };
}
