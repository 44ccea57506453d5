import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { listen } from '../../../lib/shared/listen.js';

/**
 * Passes TCP on to `relay.target`, a port on loopback, until the test ends. `onRequest` and `onReply` get each chunk,
 * the function that sends it on, and an object that is the connection's own.
 */
export async function startRelay(target) {
  const sockets = new Set();
  const pass = (_chunk, send) => send();
  const relay = {
    target,
    onRequest: pass,
    onReply: pass,
    cut: () => sockets.forEach((socket) => void socket.destroy()),
  };
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: relay.target, host: '127.0.0.1', noDelay: true });
    const state = {};
    for (const [from, to, hook] of [
      [client, upstream, 'onRequest'],
      [upstream, client, 'onReply'],
    ]) {
      sockets.add(from);
      from.on('error', () => {}).on('close', () => to.destroy());
      from.on('data', (chunk) => relay[hook](chunk, () => to.write(chunk), state));
    }
  });
  relay.port = await listen(server);
  onTestFinished(() => {
    server.close();
    relay.cut();
  });
  return relay;
}
