import { type Exchange, failWith } from '../../http/guard.js';
import type { ProxyResponse, Reply } from '../../http/response.js';

/** Commits the held response that `respond` gives, and then sends it. Nothing means that another has gone out. */
export async function commitHeld<Write>(
  exchange: Exchange<Write>,
  held: { send(reply: Reply): void; letGo(): void },
  respond: () => Promise<ProxyResponse | undefined>,
  isHandlerOver = () => true,
): Promise<void> {
  async function end(response: ProxyResponse | undefined): Promise<Reply | undefined> {
    if (response) return exchange.finish(response);
    if (exchange.isIdle()) return exchange.fail(undefined);
    const { operationId } = exchange.operation;
    console.error(`Operation ${operationId}: another response went out first, so nothing is stored.`);
    return isHandlerOver() ? exchange.fail(undefined) : exchange.abandon();
  }
  try {
    const reply = await respond().then(end, (error) => failWith(exchange, error));
    if (reply) held.send(reply);
  } catch (error) {
    // The app's error handler responds instead.
    held.letGo();
    throw error;
  }
}
