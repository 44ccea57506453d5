import { createServer, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { listen } from '../../shared/listen.js';

const TRANSACTION = /\.(TransactWriteItems|ExecuteTransaction)$/;

/**
 * DynamoDB Local answers a transaction while its commit is still queued, so a crash could lose what was confirmed.
 * It works through its queue in order. This proxy therefore holds that answer back until a later call has returned.
 * Returns the proxy's endpoint.
 */
export async function startCommitBarrier(endpoint: string): Promise<string> {
  const send = (headers: OutgoingHttpHeaders, body: Buffer | string) =>
    new Promise<IncomingMessage>((resolve, reject) => {
      request(endpoint, { method: 'POST', headers }, resolve).on('error', reject).end(body);
    });

  const server = createServer({ keepAliveTimeout: 65_000 }, async (incoming, outgoing) => {
    const { headers } = incoming;
    try {
      const reply = await send(headers, await buffer(incoming));
      const body = await buffer(reply);
      if (TRANSACTION.test(String(headers['x-amz-target']))) {
        // The caller's own headers choose the same database.
        await buffer(
          await send({ ...headers, 'x-amz-target': 'DynamoDB_20120810.ListTables', 'content-length': 2 }, '{}'),
        );
      }
      outgoing.writeHead(reply.statusCode ?? 500, reply.headers).end(body);
    } catch {
      // The caller sees what it would have seen without the proxy: a broken connection.
      outgoing.destroy();
    }
  });
  return `http://127.0.0.1:${await listen(server)}`;
}
