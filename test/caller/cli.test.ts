import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { listen } from '../../lib/shared/listen.js';
import { eventually, useService } from '../support/service.js';
import { cli } from './run-cli.js';
import { serveInTurn } from './scripted-server.js';

const service = useService();
const run = (...parameters) => cli(parameters, { PAYMENTS_URL: service.api.url });
const withCard = (card) => ['--amount', '500', '--currency', 'EUR', '--payment-method', card];

test('pay prints its key first, replays under it, and inspect finds it', async () => {
  const first = await run('pay', '--metadata', 'note=a=b', '--description', '注文');
  const key = /^Idempotency key: (ik_\S+)\n$/.exec(first.stderr)[1];
  expect([first.code, first.stdout]).toEqual([0, expect.stringMatching(/Status +succeeded/)]);
  const again = await run('pay', '--metadata', 'note=a=b', '--description', '注文', '--key', key, '--json');
  expect(again.json).toMatchObject({
    idempotencyKey: key,
    replayed: true,
    payment: { description: '注文', metadata: { note: 'a=b' } },
  });
  expect(service.ledger.charges).toHaveLength(1);

  expect((await run('inspect', key)).stdout).toMatch(
    new RegExp(`State +completed.*Expires.*${again.json.payment.id}`, 's'),
  );
  expect((await run('inspect', key, '--json')).json.payment).toEqual(again.json.payment);
  expect(await run('inspect', key, '--token', 'another')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^idempotency_key_not_found: .*unused or/i),
  });
});

test('the exit code tells a decline, a payment that is not paid yet, and an unknown outcome', async () => {
  expect(await run('pay', ...withCard('pm_card_visa_chargeDeclined'), '--json')).toMatchObject({
    code: 1,
    json: { error: { code: 'payment_declined' } },
  });
  expect((await run('pay', ...withCard('pm_bank_processing'))).code).toBe(4);
  service.stripeFaults.inject('down');
  expect(await run('pay', '--key', 'k1', '--timeout', '0.9')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('--key k1'),
  });
});

test.each([
  ['--amount 1999 --currency usd', '19.99 USD'],
  ['--amount 1999 --currency JPY', '1999 JPY'],
  ['--amount 150000000 --currency vnd', '150000000 VND'],
  ['--amount 1990 --currency kwd', '1.990 KWD'],
  ['--amount 40000000 --currency ugx --amount-unit stripe', '400000.00 UGX'],
])('pay %s shows %s', async (line, shown) => {
  expect((await run('pay', ...line.split(' '))).stdout).toMatch(new RegExp(`Amount +${shown} `));
});

test('a return is refunded once under any key, and one with an unknown outcome is shown', async () => {
  const { id, providerId } = (await run('pay', '--json')).json.payment;
  const refund = (...options) => run('refund', id, '--amount', '10', '--metadata', 'by=Ada', ...options, '--json');
  const first = (await refund('--reference', 'return 1')).json.refund;
  expect(first).toMatchObject({ reference: 'return 1', metadata: { by: 'Ada' } });
  expect(await refund('--reference', 'return 1')).toMatchObject({
    code: 1,
    json: { error: { code: 'reference_in_use', refundId: first.id } },
  });

  service.ledger.serverErrors.push('instead');
  const { code, json } = await refund('--reference', 'return 2', '--timeout', '0.9');
  await eventually(async () => (await service.api.get(`/payments/${id}/refunds`)).json.data[0].status).toBe(
    'unresolved',
  );
  expect((await run('inspect', json.error.idempotencyKey)).stdout).toMatch(/unresolved.*Refund reference +return 2/s);
  expect([code, service.ledger.refundedOf(providerId)]).toEqual([3, 10]);
});

test('an order is authorized, captured and refunded, and cannot be paid again', async () => {
  const authorize = ['pay', ...withCard('pm_card_visa'), '--reference', 'order 7', '--capture-method', 'manual'];
  const first = await run(...authorize, '--json');
  expect([first.code, (await run('cancel', first.json.payment.id)).code]).toEqual([4, 0]);

  const { id } = (await run(...authorize, '--json')).json.payment;
  expect(await run('capture', id, '--amount', '400')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/Reference +order 7.*Captured +4\.00 EUR/s),
  });
  for (const replayed of [false, true]) {
    const { json } = await run('refund', id, '--amount', '100', '--key', 'return-1', '--json');
    expect(json).toMatchObject({ replayed, refund: { amount: 100 } });
  }
  expect((await run('inspect', 'return-1')).stdout).toMatch(/Refunded +1\.00 EUR/);
  expect(await run(...authorize)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(`reference_in_use.*paymentId: ${id}`),
  });
});

test('an amount that needs its unit is told the option, not the JSON member', async () => {
  const { stderr } = await run('pay', '--amount', '50000', '--currency', 'isk', '--payment-method', 'pm_card_visa');
  expect(stderr).toContain('--amount-unit stripe');
  expect(stderr).not.toContain('amountUnit');
});

test.each([
  [412, { code: 'idempotency_key_expired' }, 'key_expired'],
  [422, { code: 'idempotency_key_reused', outcome: 'unknown', paymentId: 'pay_1' }, 'key_reused'],
])(
  'a %i that hides an earlier send is an unknown outcome, with no advice to run again',
  async (status, problem, reason) => {
    const { url } = await serveInTurn([status, { ...problem, retryable: false }]);
    const { code, json } = await cli(['pay', '--url', url, '--key', 'k', '--json']);
    expect([code, json.error.reason, json.error.paymentId]).toEqual([3, reason, problem.paymentId]);
    expect(json.error.message).not.toContain('same command');
  },
);

test('Ctrl-C in the middle says how to resume', async () => {
  const held = service.stripeFaults.inject('holdReply');
  const paying = run('pay', '--key', 'order $2');
  await held.hit;
  paying.child.kill('SIGINT');
  expect(await paying).toMatchObject({ code: 3, stderr: expect.stringContaining("--key='order $2'") });
});

test.each([
  ['charge', "Unknown command 'charge'. See --help."],
  ['refund pay_1 500', 'Too many arguments'],
  ['refund pay_1 --amount=', 'minor units'],
  ['refund pay_1 --amount 5 --amount 500', '--amount'],
  ['cancel pay_1 --amount 5', "'--amount'"],
  ['capture ../x', "payment's id"],
  ['pay --amout 1', "Unknown option '--amout'. Did you mean --amount?"],
  ['pay --amount 19.99', 'minor units'],
  ['pay --payment-method pm_1', 'needs --amount'],
  ['pay 1999', 'Too many arguments'],
  ['pay --key --off-session', '--key needs a value'],
  ['check http://127.0.0.1:1 --wait 5', '--wait needs --stack'],
  ['check', 'either a URL or --stack'],
  ['pay --url example.com', 'not a URL'],
  ['pay --key ключ', 'printable ASCII'],
  ['inspect', "Missing required argument 'key'"],
  ['check http://127.0.0.1:1 --header Authorization', '"Name: value"'],
  ['check http://127.0.0.1:1 --body @absent.json', 'ENOENT'],
])('%s is a usage error in one line', async (line, cause) => {
  const { code, stderr } = await run(...line.split(' '));
  expect([code, stderr.trimEnd().split('\n')]).toEqual([2, [expect.stringContaining(cause)]]);
});

test.each(['--help', 'serve --help', 'pay -h', 'help inspect', 'check --help'])('%s prints its usage', async (line) => {
  const command = line.split(' ').find((word) => !/help|-h/.test(word)) ?? '[options] [command]';
  expect(await run(...line.split(' '))).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`Usage: idempotent-payments ${command}`),
  });
});

test('with nothing listening it says that nothing was sent, which is no "no" to a key from an earlier run', async () => {
  const closed = createServer();
  const port = await listen(closed);
  closed.close();
  for (const [line, code] of Object.entries({ pay: 1, 'inspect k': 1, 'pay --key k': 3 })) {
    expect(await cli(line.split(' '), { PORT: port })).toMatchObject({
      code,
      stderr: expect.stringContaining('nothing was sent'),
    });
  }
});

test('AWS credentials are sent only where they are asked for', async () => {
  const { url, requests } = await serveInTurn([201, { status: 'succeeded' }]);
  const credentials = { AWS_ACCESS_KEY_ID: 'dummy', AWS_SECRET_ACCESS_KEY: 'dummy', AWS_SESSION_TOKEN: 'dummy' };
  await cli(['pay', '--url', url], credentials);
  await cli(['pay', '--url', url, '--region', 'eu-west-1'], credentials);
  expect(requests.map(({ headers }) => headers.authorization)).toEqual([
    undefined,
    expect.stringMatching(/Credential=dummy\/\d+\/eu-west-1\/execute-api/),
  ]);
  expect((await cli(['pay', '--url', url, '--region', 'eu-west-1'])).stderr).toContain('No AWS credentials');
});

test("a server's text cannot steer the terminal", async () => {
  const text = 'a\u001b[2J\u009b\u202e\nb';
  const { url } = await serveInTurn([400, { code: 'x', detail: text, retryable: false }]);
  const [plain, asJson] = [
    await cli(['pay', '--url', url, '--key', 'k']),
    await cli(['pay', '--url', url, '--key', 'k', '--json']),
  ];
  expect(plain.stderr + asJson.stdout).toMatch(/^[ -~]+\n[ -~]+\n$/);
  expect(asJson.json.error.detail).toBe(text);
});
