import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { freePort, locate, startProgram } from './program.js';

const SLOTS = 16384;

export const DURABLE = { appendonly: 'yes', appendfsync: 'always' };

/** Valkey's server, if this machine has one. */
export const VALKEY =
  process.env.VALKEY_SERVER ??
  process.env.PATH.split(delimiter)
    .map((folder) => join(folder, 'valkey-server'))
    .find(existsSync);

/** A server on loopback, with `settings` as in redis.conf. */
export async function startRedis(settings = {}, path = locate('redis-server')) {
  const dir = mkdtempSync(join(tmpdir(), 'redis-'));
  const port = await freePort();
  const parameters = Object.entries({ bind: '127.0.0.1', port, dir, save: '', ...settings }).flatMap(
    ([name, value]) => [`--${name}`, ...[value].flat().map(String)],
  );
  const start = () => startProgram(path, parameters, /Ready to accept/);
  let program = await start();
  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    /** Sends one command on a connection of its own. */
    async call(...command) {
      const client = new Redis(port, '127.0.0.1');
      return client.call(...command).finally(() => client.disconnect());
    },
    kill: () => program.stop(),
    async restart() {
      program = await start();
    },
    async stop() {
      await program.stop();
      rmSync(dir, { recursive: true });
    },
  };
}

/** Three primaries that share the slots evenly. */
export async function startRedisCluster(settings = {}) {
  const nodes = [];
  for (let index = 0; index < 3; index++) {
    const busPort = await freePort();
    const node = await startRedis({ ...settings, 'cluster-enabled': 'yes', 'cluster-port': busPort });
    const firstSlotOf = (position) => Math.floor((position * SLOTS) / 3);
    await node.call('CLUSTER', 'ADDSLOTSRANGE', firstSlotOf(index), firstSlotOf(index + 1) - 1);
    for (const earlier of nodes) await earlier.call('CLUSTER', 'MEET', '127.0.0.1', node.port, busPort);
    nodes.push(node);
  }
  for (const node of nodes) {
    while (!(await node.call('CLUSTER', 'INFO')).includes('cluster_state:ok')) await sleep(100);
  }
  return { nodes, stop: () => Promise.all(nodes.map((node) => node.stop())) };
}
