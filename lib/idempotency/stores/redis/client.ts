import type { Deadline } from '../../../shared/deadline.js';
import { PermanentStoreError } from '../../core/errors.js';
import type { Script } from './scripts.js';

/** A client of ioredis or node-redis. Described here, so that neither package's types are needed. */
export type RedisClient = { evalsha: unknown; defineCommand: unknown } | { evalSha: unknown; sendCommand: unknown };

/** Other clients have an `eval` too, but with other parameters. */
export function isRedisClient(client: unknown): client is RedisClient {
  const { evalsha, defineCommand, evalSha, sendCommand } = Object(client);
  return Boolean((evalsha && defineCommand) || (evalSha && sendCommand));
}

const PERMANENT_FAILURES: readonly (readonly [pattern: RegExp, remedy: string])[] = [
  [/^(NOAUTH|WRONGPASS)\b/, "Check the client's user name and password."],
  [/NOPERM|ACL failure|The user executing the script/, 'Let this user run the commands that the docs list.'],
  [/WRONGTYPE/, 'Another program uses these keys. Choose another "prefix".'],
  [/not allowed from script|unknown (redis |sub)?command/i, 'This server lacks a command that the store needs.'],
  [/^MOVED\b/, "The server is part of a cluster. Use the driver's cluster client."],
  [/^The client is closed/, 'Call its connect() first.'],
];

/** Throws the error itself if a retry may help, and otherwise a `PermanentStoreError`. */
export function throwClassified(error: unknown): never {
  if (!(error instanceof Error) || error instanceof PermanentStoreError) throw error;
  // ioredis attaches the command's arguments, which hold a response or a password, and errors end up in logs.
  Reflect.deleteProperty(error, 'command');
  const [, remedy] = PERMANENT_FAILURES.find(([pattern]) => pattern.test(error.message)) ?? [];
  if (!remedy) throw error;
  throw new PermanentStoreError(`Redis rejected the call (${error.message}). ${remedy}`, { cause: error });
}

// Long enough for a first connection or a quick reconnect.
const CONNECTION_WAIT_MS = 2000;

/** A client that has not started, or has given up, is left to its driver, which connects or throws at once. */
export function isConnecting(client: RedisClient): boolean {
  const { status, isOpen, isReady } = Object(client);
  return /^(connecting|connect|reconnecting|close)$/.test(status) || (isOpen === true && isReady === false);
}

export async function awaitConnection(client: RedisClient, deadline: Deadline): Promise<void> {
  const limit = deadline.within(Math.min(CONNECTION_WAIT_MS, deadline.remainingMs / 2));
  while (isConnecting(client)) {
    if (limit.passed) throw new Error('The Redis client has no connection to its server.');
    await deadline.sleep(10);
  }
}

/** Sends the script's text only to a server that has not seen it, or for a user who may not use its hash. */
export function evaluate(client: RedisClient, script: Script, keys: string[], values: string[]): Promise<unknown> {
  const parameters = 'evalSha' in client ? [{ keys, arguments: values }] : [keys.length, ...keys, ...values];
  const send = async (method: string, source: string) => Object(client)[method](source, ...parameters);
  return send('evalSha' in client ? 'evalSha' : 'evalsha', script.sha).catch((error: unknown) => {
    if (!/NOSCRIPT|NOPERM/.test(String(error))) throwClassified(error);
    return send('eval', script.text).catch(throwClassified);
  });
}
