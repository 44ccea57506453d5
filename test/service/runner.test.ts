import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { afterAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { startTestDatabase } from '../../lib/testing/index.js';
import { readLocalConfig } from '../../lib/tools/local/config.js';
import { openDataFolder } from '../../lib/tools/local/data-folder.js';
import { LocalFunction } from '../../lib/tools/local/local-function.js';
import { connectToRunner } from '../../lib/tools/local/storage.js';
import { cli } from '../caller/run-cli.js';
import { serve } from '../caller/scripted-server.js';
import { ORDER, spawnRunner, startRunner } from '../support/runner.js';
import { eventually, useService } from '../support/service.js';

const scratch = mkdtempSync(join(tmpdir(), 'runner test '));
afterAll(() => rmSync(scratch, { recursive: true }));

const processesUsing = (folder) =>
  execFileSync('ps', ['-A', '-ww', '-o', 'args'], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(folder));

async function start(environment, command) {
  const runner = await startRunner(environment, command);
  onTestFinished(() => runner.stop('SIGKILL'));
  return runner;
}

async function emptyDatabase() {
  const database = await startTestDatabase({ endpoint: inject('dynamoDB') });
  onTestFinished(() => database.stop());
  return database;
}

async function failureOf(environment) {
  const runner = spawnRunner({ DATA_DIR: join(scratch, 'unused'), ...environment });
  expect(await runner.closed).toEqual([1, null]);
  expect(runner.output.trimEnd().split('\n')).toHaveLength(1);
  return runner.output;
}

test('data and events outlive kill -9, a folder has one runner, and nothing is left running however it ends', async () => {
  const DATA_DIR = join(scratch, 'data');
  let eventsStatus = 500;
  const receiver = await serve(() => [eventsStatus]);
  const first = await start({ DATA_DIR, EVENTS_URL: receiver.url });
  const curl = /^ {2}(curl.*?\}')$/ms.exec(first.output)[1];
  const printed = execFileSync('sh', ['-c', `${curl} --silent`], { encoding: 'utf8' });
  expect(printed).toContain('201 Created');
  expect(processesUsing(DATA_DIR)).not.toEqual([]);
  expect(await failureOf({ DATA_DIR })).toContain('Another runner is using');
  expect(await cli(['ops', 'status'], { DATA_DIR })).toMatchObject({ code: 0 });
  expect((await connectToRunner({ DATA_DIR })).settings.deploymentId).toMatch(/^local-/);
  await expect(connectToRunner({ DATA_DIR, STRIPE_SECRET_KEY: 'sk_test_dummy' })).rejects.toThrow('in sandbox mode');
  // SQLite has a journal file from a transaction's first write until its commit is on disk.
  const paidIds = [];
  for (let count = 0; count < 8; count++) {
    paidIds.push((await first.pay()).json.id);
    expect(readdirSync(DATA_DIR).filter((name) => name.endsWith('-journal'))).toEqual([]);
  }
  first.child.kill('SIGKILL');
  await eventually(() => processesUsing(DATA_DIR)).toEqual([]);
  await expect(connectToRunner({ DATA_DIR })).rejects.toThrow('No runner is using');

  eventsStatus = 200;
  receiver.requests.length = 0;
  const second = await start({ DATA_DIR, EVENTS_URL: receiver.url });
  const replay = await second.pay(/Idempotency-Key: ([^']+)/.exec(curl)[1], JSON.parse(/-d '(.*)'/.exec(curl)[1]));
  expect([replay.replayed, printed.endsWith(replay.text)]).toEqual([true, true]);
  // The events that were never taken, and then one from after the restart.
  const later = await second.pay();
  const eventIds = () => receiver.requests.map(({ body }) => JSON.parse(body).detail.id);
  await eventually(eventIds).toEqual([replay.json.id, ...paidIds, later.json.id]);
  await second.stop('SIGINT');
  expect([await second.closed, processesUsing(DATA_DIR)]).toEqual([[0, null], []]);

  const third = await start({ DATA_DIR }, ['npm', 'start', '--ignore-scripts']);
  third.child.kill('SIGTERM');
  await eventually(() => processesUsing(DATA_DIR)).toEqual([]);
});

// Written by each release's runner, with a TTL of ten years. `requests.json` has what was sent and what came back.
const fixture = (format, name) => readFileSync(new URL(`./format-${format}-folder/${name}`, import.meta.url));
const FORMAT_1_ID = String(fixture(1, 'access-key-id'));

function copyOfFolder(format, accessKeyId) {
  const folder = mkdtempSync(join(scratch, 'released-'));
  const database = `${fixture(format, 'access-key-id')}_us-east-1.db`;
  writeFileSync(join(folder, database), gunzipSync(fixture(format, `${database}.gz`)));
  if (accessKeyId !== undefined) writeFileSync(join(folder, 'access-key-id'), accessKeyId);
  return folder;
}

test.each([1, 2])('a data folder of format %i opens whole, also after an editor has saved its id', async (format) => {
  const DATA_DIR = copyOfFolder(format, `\ufeff${fixture(format, 'access-key-id')}\r\n`);
  const runner = await start({ DATA_DIR, PAYMENTS_TENANT: 'caller' });
  const { unfinished, ...finished } = JSON.parse(fixture(format, 'requests.json'));
  for (const [key, { path, body, status, text }] of Object.entries(finished)) {
    expect(await runner.send('POST', path, { key, body })).toMatchObject({ replayed: true, status, text });
  }
  const [paid, refund, waiting] = Object.values(finished).map(({ text }) => JSON.parse(text));
  const idsAt = async (path) => (await runner.get(path)).json.data.map(({ id }) => id);
  expect(await idsAt(`/payments?providerId=${paid.providerId}`)).toEqual([paid.id]);
  expect(await idsAt('/payments?customer=cus_1')).toEqual([paid.id]);
  expect(await idsAt('/refunds')).toEqual([refund.id]);
  expect((await runner.refund(paid.id)).json.amount).toBe(paid.amount - refund.amount);
  expect((await runner.send('POST', `/sandbox/${waiting.providerId}/pass-authentication`)).status).toBe(200);
  expect((await runner.get(`/payments/${waiting.id}`)).json.status).toBe('succeeded');

  // The charge that was made then, and not a new one.
  const resumed = await runner.pay('unfinished', unfinished.body);
  expect(resumed.json).toMatchObject({ status: 'succeeded', providerId: `sbx_${resumed.json.id}` });
  expect(Date.parse(resumed.json.createdAt) - Date.parse(paid.createdAt)).toBeLessThan(10_000);
  expect(await idsAt('/payments')).toEqual([resumed.json.id, waiting.id, paid.id]);
  // The reconciler is long overdue, so it does not wait for its interval.
  await eventually(() => cli(['ops', 'status'], { DATA_DIR })).toMatchObject({ code: 0 });
});

test('a data folder is not opened under another tenant rule, which would hide its keys', async () => {
  const environment = { DATA_DIR: copyOfFolder(1, FORMAT_1_ID), PAYMENTS_TENANT: 'shared' };
  expect(await failureOf(environment)).toContain('was made with PAYMENTS_TENANT unset');
});

test.each([
  ['missing', undefined],
  ['damaged', ''],
  ['damaged', FORMAT_1_ID.slice(0, -1)],
  ['damaged', `${FORMAT_1_ID.slice(0, -1)}0`],
  ['damaged', FORMAT_1_ID.toUpperCase()],
])('a data folder whose access-key-id is %s is refused and left as it is (%#)', async (fault, accessKeyId) => {
  const folder = copyOfFolder(1, accessKeyId);
  const files = readdirSync(folder);
  await expect(openDataFolder(folder)).rejects.toThrow(`${join(folder, 'access-key-id')} is ${fault}`);
  expect(readdirSync(folder)).toEqual(files);
});

test.each([
  [{ PORT: 'eighty' }, 'PORT must be'],
  [{ IDEMPOTENCY_TTL_SECONDS: '0' }, 'IDEMPOTENCY_TTL_SECONDS must be'],
  [{ STRIPE_SECRET_KEY: 'pk_test_dummy' }, 'must be a secret or restricted key'],
  [{ STRIPE_SECRET_KEY: 'whsec_dummy' }, 'must be a secret or restricted key'],
  [{ AWS_ENDPOINT_URL_DYNAMODB: 'localhost:8000' }, 'must be a URL'],
  [{ EVENTS_URL: 'http://me:secret@127.0.0.1:1' }, 'no user name or password'],
  [{ PAYMENTS_TENANT: 'claim' }, 'PAYMENTS_TENANT must be'],
])('%j is refused with what to do', (environment, advice) => {
  expect(() => readLocalConfig(environment)).toThrow(advice);
});

test.each([
  ['rk_test_dummy', 'test'],
  ['rkcs_test_dummy', 'test'],
  ['sk_org_live_dummy', 'live'],
  ['sk_live_dummy_test_dummy', 'live'],
])("only a Stripe key's mode matters: %s is %s", (STRIPE_SECRET_KEY, mode) => {
  expect(readLocalConfig({ STRIPE_SECRET_KEY }).mode).toBe(mode);
});

describe('on a DynamoDB that it is given', () => {
  const service = useService({ provider: 'sandbox' });

  test('a bad setting, no Java, a port in use, or a DynamoDB that is down is one line', async () => {
    expect(await failureOf({ PORT: 'eighty' })).toContain('PORT must be');
    expect(await failureOf({ PATH: scratch })).toContain('install Java');
    expect(await failureOf({ PORT: new URL(service.api.url).port })).toContain('is in use');
    service.storeFaults.inject('down');
    expect(await failureOf(service.database.environment)).toContain('unset AWS_ENDPOINT_URL_DYNAMODB');
  });

  test.each([
    ['shared', 200],
    ['role', 404],
    ['claim:org_id', 404],
  ])("with PAYMENTS_TENANT=%s, another token's read gets %i", async (PAYMENTS_TENANT, status) => {
    const runner = await start({ ...(await emptyDatabase()).environment, PAYMENTS_TENANT });
    const { json } = await runner.pay('k', ORDER, { tenant: 'checkout' });
    const read = async (tenant) => (await runner.get(`/payments/${json.id}`, { tenant })).status;
    expect([await read('checkout'), await read('support')]).toEqual([200, status]);
  });

  test("unknown routes, other schemes and other hosts get the gateway's errors", async () => {
    expect((await service.api.send('DELETE', '/payments')).json).toEqual({ message: 'Not Found' });
    expect((await service.api.get('/payments', { headers: { authorization: 'Basic eA==' } })).status).toBe(401);
    const rebound = await new Promise((resolve) =>
      request(`${service.api.url}/payments`, { headers: { host: 'shop.example' } }, resolve).end(),
    );
    expect(rebound.resume().statusCode).toBe(403);
  });
});

function spinningFunction(timeoutMs) {
  const bundle = new URL('../support/spinning-function.cjs', import.meta.url).pathname;
  const spinning = new LocalFunction('spin', bundle, timeoutMs, {});
  onTestFinished(() => spinning.stop());
  return spinning;
}

test('a burst waits for a few environments, instead of starting one for each invocation', async () => {
  const spinning = spinningFunction(30_000);
  const results = await Promise.all(Array.from({ length: 32 }, () => spinning.invoke({ waitMs: 1000 })));
  expect(results).toEqual(Array(32).fill({ value: expect.any(Number) }));
  expect(results.filter(({ value }) => value === 1).length).toBeLessThanOrEqual(16);
});

test('an invocation that outlasts its timeout is killed, and the next gets a new environment', async () => {
  const spinning = spinningFunction(500);
  expect([await spinning.invoke({}), await spinning.invoke({})]).toEqual([{ value: 1 }, { value: 2 }]);
  expect(await spinning.invoke({ spin: true })).toEqual({ error: 'The function timed out after 0.5 s.' });
  expect(await spinning.invoke({})).toEqual({ value: 1 });
});
