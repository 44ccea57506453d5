import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { listen } from '../../lib/shared/listen.js';
import { accountFor, isAimedAt, StripeModel } from './stripe-model.js';

/**
 * The model over HTTP. While `server.gate` is an unsettled promise, POSTs stay in execution with their keys in use.
 * `server.gateOn` aims it at one action, as `on` aims a fault. Each page of a list takes `server.pageLatencyMs`.
 */
export async function startStripeServer(model = new StripeModel()) {
  const accounts = [model];
  const http = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const { method, url, headers } = request;
    const body = await text(request).catch(() => '');
    const finish = accountFor(accounts, headers).begin({ method, url, headers, body });
    if (method === 'POST') await (isAimedAt({ url, body }, server.gateOn) && server.gate);
    else if (server.pageLatencyMs > 0 && /^\/v1\/\w+(\?|$)/.test(url)) await sleep(server.pageLatencyMs);
    const reply = finish();
    response.writeHead(reply.status, { 'content-type': 'application/json', ...reply.headers });
    response.end(reply.body);
  });
  const server = {
    model,
    gate: undefined,
    gateOn: undefined,
    pageLatencyMs: 0,
    url: `http://127.0.0.1:${await listen(http)}`,
    /** Serves another Stripe account, which this secret opens, and returns its model. */
    addAccount(secretKey) {
      accounts.push(new StripeModel({ now: model.now, secretKey, name: `acct${accounts.length}x` }));
      return accounts.at(-1);
    },
    stop: () => http.close().closeAllConnections(),
  };
  return server;
}
