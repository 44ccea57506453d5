import { Redis } from 'ioredis';
import { createClient } from 'redis';
import { onTestFinished } from 'vitest';
import { startRedis } from './redis.js';

const quiet = (client) => client.on('error', () => {});
export const close = (client) => (client.destroy ? client.destroy() : client.disconnect());

export const CLIENTS = {
  ioredis: (url) => quiet(new Redis(url)),
  'node-redis': (url) => quiet(createClient({ url })).connect(),
};

/** A client that is closed after the test. */
export async function connect(driver, url) {
  const client = await CLIENTS[driver](url);
  onTestFinished(() => close(client));
  return client;
}

/** A server that is stopped after the test. */
export async function ownServer(settings, path) {
  const own = await startRedis(settings, path);
  onTestFinished(() => own.stop());
  return own;
}
