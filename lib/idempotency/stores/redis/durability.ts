import { Deadline } from '../../../shared/deadline.js';
import { PermanentStoreError } from '../../core/errors.js';
import { inRounds } from '../../core/in-rounds.js';
import type { NewRecord } from '../../core/record.js';
import { STORE_CALL_LIMIT_MS } from '../../core/times.js';
import { type RedisClient, throwClassified } from './client.js';
import { type Node, OwnConnection } from './own-connection.js';
import { TOUCH } from './scripts.js';

// `appendfsync everysec` may put a write off for two seconds.
const WAIT_MS = '4000';
const IDLE_MS = 500;

/**
 * Gives the function that resolves once a record that has been written can no longer be lost. One wait covers all that
 * its connection has written, so the records that arrive meanwhile go together in the next round.
 */
export function confirmer(client: RedisClient, prefix: string, needsDisk: boolean) {
  let connection: OwnConnection | undefined;
  let idleTimer: NodeJS.Timeout | undefined;

  function close(): void {
    void Promise.allSettled([connection?.close()]);
    connection = undefined;
  }

  async function touch({ id, owner, revision }: NewRecord, deadline: Deadline) {
    connection ??= new OwnConnection(client);
    const node = await connection.nodeOf(prefix + id, deadline);
    const session = await sessionOf(node);
    const found = await node.send('eval', TOUCH, '1', node.key, owner, String(revision));
    if (Number(found) !== 1) throw unconfirmed('a second connection does not find it');
    return { node, session };
  }

  const confirmInTurn = inRounds(async (records: NewRecord[]) => {
    clearTimeout(idleTimer);
    const deadline = Deadline.of().within(STORE_CALL_LIMIT_MS);
    const touches = records.map((record) => deadline.bound(() => touch(record, deadline)));
    await Promise.allSettled(touches);
    const waits: Record<string, Promise<void>> = {};
    const confirmations = touches.map(async (touched) => {
      const { node, session } = await touched;
      waits[session] ??= deadline.bound(() => wait(node, session, needsDisk));
      await waits[session];
    });
    if ((await Promise.allSettled(confirmations)).some(({ status }) => status === 'rejected')) close();
    idleTimer = setTimeout(close, IDLE_MS).unref();
    return (record: NewRecord) => confirmations[records.indexOf(record)]?.catch(throwClassified);
  });

  return (record: NewRecord) => confirmInTurn(record).then((confirmationOf) => confirmationOf(record));
}

async function wait(node: Node, session: string, needsDisk: boolean): Promise<void> {
  const info = String(await node.send('info'));
  if (needsDisk) await waitForDisk(node, info);
  // A replica that has lost its connection can still be promoted. Its primary keeps a backlog for it.
  const needsReplica = !needsDisk || info.includes('repl_backlog_active:1');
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
