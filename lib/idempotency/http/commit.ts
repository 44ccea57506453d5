import type { Exchange } from './guard.js';
import type { ProxyResponse, Reply } from './response.js';

/** Keeps a response from the client. */
type Held = { send(reply: Reply): void; letGo(): void };

/** Sends what the exchange ends with. If it ends with an error, the app's error handler responds instead. */
export async function sendHeld(held: Held, ending: Promise<Reply | undefined>): Promise<void> {
  try {
    const reply = await ending;
    if (reply) held.send(reply);
  } catch (error) {
    held.letGo();
    throw error;
  }
}

/** Commits the handler's held response, and then sends it. Nothing means that another has gone out. */
export function commitHeld<Write>(
  exchange: Exchange<Write>,
  held: Held,
  handled: Promise<ProxyResponse | undefined>,
  isHandlerOver = () => true,
): Promise<void> {
  function end(response: ProxyResponse | undefined) {
    if (response) return exchange.finish(response);
    const { isIdle, operation } = exchange.attempt;
    if (!isIdle)
      console.error(`Operation ${operation.operationId}: another response went out first, so nothing is stored.`);
    return isIdle || isHandlerOver() ? exchange.fail() : exchange.abandon();
  }
  return sendHeld(held, handled.then(end, exchange.failOrRethrow));
}
