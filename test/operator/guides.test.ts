import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { afterAll, beforeAll, expect, inject, test, vi } from 'vitest';
import { packagePath } from '../../lib/shared/package-files.js';
import { resourcesOf } from '../support/policy.js';
import { ORDER } from '../support/runner.js';
import { CHARGE, eventually, useService } from '../support/service.js';
import { stripeError } from '../support/stripe-model.js';
import { deadLetterFor, useAws } from './aws.js';
import { streamOf } from './stream.js';

const service = useService({ environment: { RECONCILE_INTERVAL_SECONDS: '1' } });
const aws = useAws(service);
const folder = mkdtempSync(join(tmpdir(), 'guides-'));
// The reconciler's first run reads a week of each list.
beforeAll(() => vi.waitUntil(() => service.api.logs().some((line) => 'ReconcilerLag' in line), { timeout: 110_000 }));
afterAll(() => rmSync(folder, { recursive: true }));

/** The lines of each section's shell blocks, by heading. */
const COMMANDS = Object.fromEntries(
  ['on-call', 'refunds']
    .flatMap((name) => readFileSync(packagePath(`docs/guides/${name}.md`), 'utf8').split(/^## /m))
    .map((section) => [
      section.split('\n')[0],
      [...section.matchAll(/```sh\n([^`]+)\n```/g)].flatMap(([, block]) => block.split('\n')),
    ])
    .filter(([, lines]) => lines.length > 0),
);
const SET_UP = COMMANDS['Before you start'].shift();

function inShell(line, variables) {
  const npx = `npx() { shift; "${process.execPath}" "${packagePath('dist/cli.js')}" "$@"; }`;
  const node = `node() { "${process.execPath}" "$@"; }`;
  const env = { ...aws.environment(), HOME: folder, MONTH: new Date().toISOString().slice(0, 7), ...variables };
  return new Promise((resolve) => {
    execFile('/bin/sh', ['-uc', [npx, node, SET_UP, line].join('\n')], { env, cwd: folder }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, output: stdout + stderr }),
    );
  });
}

const logged = (name) => eventually(() => service.api.logs().some((line) => line[name] > 0)).toBe(true);
const tenantOf = async (id) => (await service.records()).find((record) => record.id === id).tenant;
const tooManyRequests = () => stripeError(429, { code: 'rate_limit' });

/** Each brings about its section's situation. `next` runs the section's next command, and checks its output. */
const SCENARIOS = {
  async 'Before you start'(next) {
    await next(/^(ok .*\n){5}$/);
  },

  async 'Identify a tenant'(next) {
    const { json: payment } = await service.api.pay(randomUUID(), ORDER, { tenant: 'shop' });
    await next(`^${await tenantOf(payment.id)}\n$`, { MODE: 'test', NAME: 'jwt:["local","shop"]' });
  },

  async 'Export the month'(next) {
    const { json: payment } = await service.api.pay(randomUUID(), { ...ORDER, currency: 'jpy' });
    await service.api.refund(payment.id, { amount: 500 });
    await next(/The movements of all tenants are exported: 2 in all/);
    const rows = parse(readFileSync(join(folder, 'movements.csv')), { bom: true, columns: true });
    expect(rows.map(({ type, amount }) => `${type} ${amount}`).sort()).toEqual(['capture 1999', 'refund -500']);
    await next(/JPY +here +1 +1999 +1 +500 +0 +1499\nJPY +provider +1 +1999 .*Differences: 0/s);
  },

  async KeyInUseSpike(next) {
    const [key, charge] = [randomUUID(), service.stripeFaults.inject('hold', { on: CHARGE })];
    const first = service.api.pay(key);
    await charge.hit;
    await Promise.all([service.api.pay(key), service.api.pay(key)]);
    charge.release();
    await next(RegExp(`^2 .* createPayment +${await tenantOf((await first).json.id)} +409`, 'm'));
    await next(/No line matches/);
  },

  async KeyReusedSpike(next) {
    const key = randomUUID();
    const { json } = await service.api.pay(key, ORDER, { tenant: 'careless' });
    await service.api.pay(key, { ...ORDER, amount: 2000 }, { tenant: 'careless' });
    await next(RegExp(`^1 .* ${await tenantOf(json.id)} +422`, 'm'));
  },

  async ServerErrorSpike(next) {
    service.ledger.earlyErrors.push(tooManyRequests());
    const { paymentId: PAYMENT_ID } = (await service.api.pay(randomUUID(), { ...ORDER, reference: 'order-7' })).json;
    aws.accessLog.push({ route: 'GET /refunds', status: '503', error: '-', integrationError: 'Rate Exceeded.' });
    await next(/^(?=.*createPayment [^\n]* 503 +pay_[^\n]*ProviderError[^\n]*429).*GET \/refunds [^\n]*Rate Exceeded/s);
    await next(RegExp(`${PAYMENT_ID} .* unresolved +19.99 USD .* order-7`));
    await next(/is canceled/, { PAYMENT_ID });
  },

  async StuckOutcomes(next) {
    const { json: payment } = await service.api.pay();
    service.ledger.serverErrors.push('instead');
    const { refundId: ID } = (await service.api.refund(payment.id, { amount: 500, reference: 'return-7' })).json;
    await next(RegExp(`${ID} .* unresolved +5.00 USD .* return-7`));
    await next(RegExp(`Amount +5.00 USD\nPayment +${payment.id}`), { ID });
    await next(/is failed. It can be sent again/, { ID });
  },

  async RejectedCredentials(next) {
    service.ledger.earlyErrors.push(stripeError(401, { message: 'Invalid API Key.' }));
    await service.api.pay();
    aws.secretKey = 'sk_test_revoked';
    await next(/createPayment .* 503 .*401/);
    await next(/^PROBLEM +provider .*401.*^ok +pipe/ms, {}, 1);
  },

  async RefusedWebhooks(next) {
    await service.api.webhook('{}', 't=1,v1=00');
    await next(/^1 .* stripeWebhook .* 400/m);
  },

  async DuplicateCharges(next) {
    const { json: payment } = await service.api.pay(randomUUID(), { ...ORDER, reference: 'order-8' });
    const second = service.ledger.addIntent({ metadata: service.ledger.byId.get(payment.providerId).metadata });
    await service.api.notify(second);
    await next(RegExp(`${payment.id} .*${second.id}.*${payment.providerId}`));
    await next(/Status +succeeded.*Reference +order-8/s, { PAYMENT_ID: payment.id });
    second.metadata = {};
  },

  async ReconcilerStalled(next) {
    service.ledger.readErrors.push(...Array(5).fill(stripeError(403, { code: 'secret_key_required' })));
    await eventually(() => service.ledger.readErrors.length).toBe(0);
    await next(/reconciler +It has read all but the last \d+ min/);
    await next(/reconcile .*403/);
  },

  async UnrecordedObjects(next) {
    const { providerId } = (await service.api.pay(randomUUID(), { ...ORDER, captureMethod: 'manual' })).json;
    const intent = service.ledger.byId.get(providerId);
    service.ledger.byId.delete(providerId);
    await logged('UnrecordedObjects');
    service.ledger.byId.set(providerId, intent);
    await next(RegExp(`reconcile .*${providerId}`));
  },

  async PipeFailing(next) {
    aws.pipeState = 'STOPPED';
    const FAILING_SINCE = new Date().toISOString();
    const { json } = await service.api.pay();
    await next(/PROBLEM +pipe +STOPPED The reason/, {}, 1);
    await next(/Pipe +starting/, { FAILING_SINCE });
    expect(aws.pipeState).toBe('RUNNING');
    expect(aws.published).toContainEqual(expect.objectContaining({ id: json.id, type: 'payment.succeeded' }));
  },

  async UndeliveredEvents(next) {
    await service.api.refund((await service.api.pay(randomUUID(), { ...ORDER, reference: '"<é>\\' })).json.id);
    await service.api.pay();
    const lost = (await streamOf(service)).slice(-4, -1);
    aws.queue.push(deadLetterFor(lost.slice(0, 1)), deadLetterFor(lost.slice(1)));
    await next(/from the stream +3.*deleted +2/s);
    expect([aws.published, aws.queue]).toEqual([lost.map(({ event }) => event), []]);
  },
};

// The export comes first, while the ledger has nothing else.
const sections = Object.entries(COMMANDS);
test.each([sections.pop(), ...sections])('the commands under "%s" do what the page says', async (heading, lines) => {
  const waiting = [...lines];
  await SCENARIOS[heading](async (output, variables, code = 0) => {
    expect(await inShell(waiting.shift(), variables)).toEqual({ code, output: expect.stringMatching(output) });
  });
  expect(waiting).toEqual([]);
});

test('every alarm has commands', () => {
  const alarms = resourcesOf(inject('templates').stripe, 'AWS::CloudWatch::Alarm');
  const names = alarms.map(([, { Properties }]) => /"(\w+)"/.exec(Properties.AlarmDescription)[1]);
  expect(Object.keys(COMMANDS)).toEqual(expect.arrayContaining(names));
});
