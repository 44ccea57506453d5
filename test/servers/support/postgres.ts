import { execFile, execFileSync } from 'node:child_process';
import { chownSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { freePort, locate, startProgram } from './program.js';

/** PostgreSQL and PgBouncer refuse to run as root. */
function unprivilegedFolder(prefix) {
  const cwd = mkdtempSync(join(tmpdir(), prefix));
  if (process.getuid() !== 0) return { cwd };
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'])));
  chownSync(cwd, uid, gid);
  return { cwd, uid, gid };
}

const ACCESS_RULES = 'host all needs_password 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n';

const urlOf = (port) => `postgres://postgres@127.0.0.1:${port}/postgres`;

/** An empty server on loopback, with `settings` as in postgresql.conf. */
export async function startPostgres(settings = {}) {
  const options = { ...unprivilegedFolder('postgres-'), env: { LC_ALL: 'C' } };
  const init = ['-D', 'data', '--username=postgres', '--auth=trust', '--encoding=UTF8', '--no-sync'];
  await promisify(execFile)(locate('initdb'), init, options);
  writeFileSync(join(options.cwd, 'data/pg_hba.conf'), ACCESS_RULES);
  const port = await freePort();
  const all = { listen_addresses: '127.0.0.1', port, unix_socket_directories: '', ...settings };
  const parameters = ['-D', 'data', ...Object.entries(all).map(([name, value]) => `--${name}=${value}`)];
  // SIGQUIT is PostgreSQL's immediate shutdown: the next start recovers as after a crash.
  const start = () =>
    startProgram(locate('postgres'), parameters, /ready to accept connections/, { ...options, stopSignal: 'SIGQUIT' });
  let program = await start();
  return {
    port,
    url: urlOf(port),
    kill: () => program.stop(),
    async restart() {
      program = await start();
    },
    async stop() {
      await program.stop();
      rmSync(options.cwd, { recursive: true });
    },
  };
}

/** A pooler in transaction mode, whose few server connections change hands all the time. */
export async function startPgBouncer(postgres, poolSize = 3) {
  const options = unprivilegedFolder('pgbouncer-');
  const port = await freePort();
  const configuration = `
[databases]
* = host=127.0.0.1 port=${postgres.port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = ${poolSize}
server_round_robin = 1
`;
  writeFileSync(join(options.cwd, 'pgbouncer.ini'), configuration);
  const program = await startProgram(locate('pgbouncer'), ['pgbouncer.ini'], /process up/, options);
  return {
    url: urlOf(port),
    async stop() {
      await program.stop();
      rmSync(options.cwd, { recursive: true });
    },
  };
}

export const openPool = (url, settings) => new pg.Pool({ connectionString: url, ...settings }).on('error', () => {});

/** A pool that awaits `before(text)` ahead of each statement. */
export function watched(pool, before) {
  return pool.on('connect', (connection) => {
    const query = connection.query.bind(connection);
    connection.query = async (statement, values) => {
      await before(statement.text ?? statement, connection);
      return query(statement, values);
    };
  });
}
