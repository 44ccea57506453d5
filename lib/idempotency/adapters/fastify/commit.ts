import { type Exchange, failWith } from '../../http/guard.js';
import type { ProxyResponse, Reply } from '../../http/response.js';

export interface Held {
  readonly isOpen: boolean;
  readonly ended: Promise<ProxyResponse | undefined>;
  send(reply: Reply): void;
  letGo(): void;
}

/** Commits the held response that `respond` gives, and then sends it. Nothing means that another has gone out. */
export async function commitHeld<Write>(
  exchange: Exchange<Write>,
  held: Held,
  respond: () => Promise<ProxyResponse | 'stillRunning' | undefined>,
): Promise<void> {
  async function end(response: Awaited<ReturnType<typeof respond>>): Promise<Reply | undefined> {
    if (typeof response === 'object') return exchange.finish(response);
    if (exchange.isIdle()) return void (await exchange.finish(undefined));
    console.error(
      `Operation ${exchange.operation.operationId}: a response went out before the commit, so nothing is stored.`,
    );
    await (response === 'stillRunning' ? exchange.abandon() : exchange.fail(undefined));
    return undefined;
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
