import { Deadline } from '../../../shared/deadline.js';
import { PermanentStoreError } from '../../core/errors.js';
import type { NewRecord } from '../../core/record.js';
import { STORE_CALL_LIMIT_MS } from '../../core/times.js';
import { type RedisClient, throwClassified } from './client.js';
import { type Node, OwnConnection } from './own-connection.js';
import { TOUCH } from './scripts.js';

type Durability = 'disk' | 'replicas';

interface Mark {
  readonly key: string;
  readonly record: NewRecord;
  resolve(confirmed: Promise<void>): void;
}

// `appendfsync everysec` may put a write off for two seconds.
const WAIT_MS = '4000';
const IDLE_MS = 500;

/**
 * Gives the function that resolves once a record that has been written can no longer be lost. One wait covers all that
 * its connection has written, so the records that arrive meanwhile go together in the next round.
 */
export function confirmer(
  client: RedisClient,
  durability: Durability,
): (key: string, record: NewRecord) => Promise<void> {
  const waiting: Mark[] = [];
  let connection: OwnConnection | undefined;
  let isBusy = false;
  let idleTimer: ReturnType<typeof setTimeout> | undefined;

  function close(): void {
    void Promise.allSettled([connection?.close()]);
    connection = undefined;
  }

  async function confirmAll(): Promise<void> {
    isBusy = true;
    clearTimeout(idleTimer);
    while (waiting.length > 0) await confirmRound(waiting.splice(0), Deadline.of().within(STORE_CALL_LIMIT_MS));
    isBusy = false;
    idleTimer = setTimeout(close, IDLE_MS).unref();
  }

  async function confirmRound(marks: readonly Mark[], deadline: Deadline): Promise<void> {
    const round = marks.map((mark) => ({ mark, touched: deadline.bound(() => touch(mark, deadline)) }));
    await Promise.allSettled(round.map(({ touched }) => touched));
    const waits = new Map<string, Promise<void>>();
    const confirmations = round.map(({ mark, touched }) => {
      const confirmed = touched.then(({ node, session }) => {
        const waited = waits.get(session) ?? deadline.bound(() => wait(node, session, durability));
        waits.set(session, waited);
        return waited;
      });
      mark.resolve(confirmed.catch(throwClassified));
      return confirmed;
    });
    if ((await Promise.allSettled(confirmations)).some(({ status }) => status === 'rejected')) close();
  }

  async function touch({ key, record }: Mark, deadline: Deadline) {
    connection ??= new OwnConnection(client);
    const node = await connection.nodeOf(key, deadline);
    const session = await sessionOf(node);
    const found = await node.send('eval', TOUCH, '1', node.key, record.owner, String(record.revision));
    if (Number(found) !== 1) throw unconfirmed('a second connection does not find it');
    return { node, session };
  }

  return (key, record) =>
    new Promise((resolve) => {
      waiting.push({ key, record, resolve });
      if (!isBusy) void confirmAll();
    });
}

async function wait(node: Node, session: string, durability: Durability): Promise<void> {
  const info = String(await node.send('info'));
  if (durability === 'disk') await waitForDisk(node, info);
  // A replica that has lost its connection can still be promoted. Its primary keeps a backlog for it.
  const needsReplica = durability === 'replicas' || info.includes('repl_backlog_active:1');
  const online = info.match(/state=online/g)?.length ?? 0;
  if (needsReplica && online === 0) throw unconfirmed('the primary has no replica online');
  if (online > 0 && Number(await node.send('wait', String(online), WAIT_MS)) < online) {
    throw unconfirmed('a replica is too far behind');
  }
  // A driver sends a wait again after it reconnects, and a new connection has nothing to wait for.
  if ((await sessionOf(node)) !== session) throw unconfirmed('the connection broke');
}

async function waitForDisk(node: Node, info: string): Promise<void> {
  if (!info.includes('aof_enabled:1')) throw refusal('Set appendonly to yes.');
  const reply = await node.send('waitaof', '1', '0', WAIT_MS).catch((error: unknown) => {
    if (!/unknown command/.test(String(error))) throw error;
  });
  if (Array.isArray(reply)) {
    if (Number(reply[0]) !== 1) throw unconfirmed('it was not written to disk in time. appendfsync must not be "no"');
    return;
  }
  const settings = Object.values(Object(await node.send('config', 'get', '*appendfsync*'))).map(String);
  if (!settings.includes('always') || settings.includes('yes')) {
    throw refusal('Before Redis 7.2, set appendfsync to always and no-appendfsync-on-rewrite to no.');
  }
}

const sessionOf = async (node: Node): Promise<string> =>
  String(await node.send('client', 'info')).split(' fd=')[0] ?? '';

const unconfirmed = (reason: string) => new Error(`Redis did not confirm the mark of atMostOnce, because ${reason}.`);

const refusal = (remedy: string) =>
  new PermanentStoreError(
    `atMostOnce cannot run on this Redis, because a restart could lose its mark. ${remedy} For a managed service, see the store's option "durability".`,
  );
