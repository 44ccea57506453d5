import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { afterAll, afterEach, beforeAll, beforeEach, expect, inject, onTestFinished, test } from 'vitest';
import { packagePath } from '../../lib/shared/package-files.js';
import { startTestDatabase } from '../../lib/testing/index.js';
import { serve } from '../caller/scripted-server.js';
import { gate } from '../support/library.js';
import { ORDER } from '../support/runner.js';
import { eventually, useService } from '../support/service.js';

const service = useService({ provider: 'sandbox' });
let browser, page, errors;

function findChromium() {
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const candidates = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const found = process.env.CHROMIUM_PATH ?? candidates.find((path) => existsSync(path));
  if (!found) throw new Error('Install Chromium, or set CHROMIUM_PATH.');
  return found;
}

beforeAll(async () => {
  // No name resolves, so the browser can reach nothing but the runner.
  const args = ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];
  browser = await chromium.launch({ executablePath: findChromium(), args });
});
afterAll(() => browser.close());

beforeEach(async () => {
  page = await (await browser.newContext({ viewport: { width: 1120, height: 660 } })).newPage();
  errors = [];
  page.on('pageerror', (error) => errors.push(error));
  page.on('console', (message) => message.text().includes('Content Security Policy') && errors.push(message.text()));
  await page.goto(service.api.url);
});
afterEach(async () => {
  await page.context().close();
  expect(errors).toEqual([]);
});

const pay = () => page.getByRole('button', { name: 'Pay' }).click();
const newOrder = () => page.getByRole('button', { name: 'New order' }).click();
const turnOn = (name) => page.getByLabel(name).check();
const responses = () => page.locator('#timeline strong').allTextContents();
const screenshot = (name) =>
  page.screenshot({ path: packagePath('.scratch/screenshots', `${name}.png`), fullPage: true });

const summary = () => page.getByRole('status').textContent();
const outcome = () => page.locator('#outcome').textContent();

/** What the sandbox's own table has for the order on the page. */
async function chargedAmounts() {
  const reference = await page.locator('#reference').textContent();
  const ledger = await service.database.items('idempotent-payments-sandbox');
  return ledger
    .filter(({ object }) => object?.includes(reference))
    .map(({ object }) => JSON.parse(object))
    .flatMap(({ status, amount }) => (status === 'succeeded' ? [amount] : []));
}

async function expectOneCharge() {
  await eventually(() => page.locator('#ledger strong').allTextContents()).toEqual(['Charged $19.99']);
  expect(await chargedAmounts()).toEqual([1999]);
}

/** Opens the page on a runner that the test may stop. `restart` starts another on the same port. */
async function openOwnRunner() {
  const runner = await service.startRunner();
  await page.goto(runner.url);
  return Object.assign(runner, {
    restart: (environment) => service.startRunner({ PORT: new URL(runner.url).port, ...environment }),
  });
}

/** Returns while the provider has charged and its reply is still on the way. */
async function paySlowly() {
  await turnOn('Slow provider');
  await pay();
  await eventually(chargedAmounts).toEqual([1999]);
}

test('three clicks make one charge, and a new order another', async () => {
  for (let clicks = 1; clicks <= 3; clicks++) {
    await pay();
    await eventually(responses).toEqual(['201 Created', '201 Replayed', '201 Replayed'].slice(0, clicks));
  }
  await expectOneCharge();
  expect(await summary()).toBe('3 requests, 1 charge');

  await newOrder();
  await eventually(summary).toBe('0 requests, 0 charges');
  await pay();
  await eventually(responses).toEqual(['201 Created']);
  await expectOneCharge();
});

test('a double click on a slow provider meets 409s, and then the same payment', async () => {
  await turnOn('Double click');
  await turnOn('Slow provider');
  await pay();
  await eventually(responses).toContain('201 Replayed');
  await eventually(responses).toContain('201 Created');
  // In the order of their arrival, although the request that got the 201 was sent first.
  expect((await responses())[0]).toBe('409 idempotency_key_in_use');
  await expectOneCharge();
  await screenshot('slow');
});

test('a lost reply is replayed, and a changed amount and a lost key are rejected', async () => {
  for (const fault of ['Lost reply', 'Changed amount', 'Lost the key']) await turnOn(fault);
  await pay();
  await eventually(responses).toEqual([
    'No response',
    '201 Replayed',
    '422 idempotency_key_reused',
    '409 reference_in_use',
  ]);
  await expectOneCharge();
  const [, replay, , refusal] = await page.locator('#timeline li').allTextContents();
  expect(refusal).toContain(/pay_\w+/.exec(replay)[0]);
  await screenshot('playground');
});

test('a reload in the middle of a payment keeps the order', async () => {
  await paySlowly();
  const key = await page.locator('#key').textContent();
  await page.reload();
  await pay();
  await eventually(responses).toContain('201 Replayed');
  await expectOneCharge();
  expect(await page.locator('#key').textContent()).toBe(key);
});

test('a second tab follows the first, and cannot hide its order', async () => {
  const first = page;
  const request = gate();
  await first.route('**/payments', (route) => request.pass().then(() => route.continue()));
  await pay();
  page = await first.context().newPage();
  await page.goto(service.api.url);
  await eventually(outcome).toBe('Paying…');
  await newOrder();
  await page.getByRole('alert').waitFor();

  request.open();
  await eventually(outcome).toBe('Paid.');
  expect(await responses()).toEqual(['201 Created']);
  await expectOneCharge();
  await newOrder();
  await eventually(() => first.getByRole('status').textContent()).toBe('0 requests, 0 charges');
});

test('when the tab that is paying closes, another tab says so and can finish', async () => {
  const first = page;
  await first.evaluate(() => {
    globalThis.fetch = () => new Promise(() => {});
  });
  await pay();
  page = await first.context().newPage();
  await page.goto(service.api.url);
  await eventually(responses).toEqual(['Waiting…']);
  await first.close();
  await eventually(outcome).toContain('Press Pay to find out');
  await pay();
  await eventually(responses).toEqual(['No response', '201 Created']);
  await expectOneCharge();
});

test('an order whose outcome is unknown stays on screen until it ends', async () => {
  const runner = await openOwnRunner();
  await runner.stop();
  await pay();
  await eventually(outcome).toContain('Outcome unknown');
  const reference = await page.locator('#reference').textContent();
  await newOrder();
  await page.getByRole('alert').waitFor();
  await screenshot('not-ended');

  await runner.restart();
  await eventually(outcome).toBe('Paid.');
  expect(await page.locator('#reference').textContent()).toBe(reference);
  await expectOneCharge();
  await page.getByRole('alert').waitFor({ state: 'hidden' });
});

test("a page that was opened longer ago than a key's life can pay", async () => {
  await page.clock.setFixedTime(Date.now() - 3 * 86400_000);
  await page.reload();
  await eventually(outcome).toBe('Not paid yet.');
  await page.clock.setSystemTime(Date.now());
  await pay();
  await eventually(responses).toEqual(['201 Created']);
  await expectOneCharge();
});

test('on a server with other data, a paid order is gone, with or without a reload', async () => {
  const runner = await openOwnRunner();
  await pay();
  await eventually(outcome).toBe('Paid.');
  await runner.stop();
  const empty = await startTestDatabase({ endpoint: inject('dynamoDB') });
  onTestFinished(() => empty.stop());
  await runner.restart(empty.environment);
  for (const look of [() => {}, () => page.reload()]) {
    await look();
    await eventually(outcome).toBe('Not paid yet.');
    expect([await summary(), await responses()]).toEqual(['0 requests, 0 charges', []]);
  }
});

test('a suspended server is an unknown outcome and an unreadable ledger, until it goes on', async () => {
  const runner = await openOwnRunner();
  await paySlowly();
  runner.child.kill('SIGSTOP');
  try {
    await eventually(outcome).toContain('Outcome unknown');
    await page.getByText('The ledger cannot be read').waitFor();
    expect(await summary()).toMatch(/charges unknown|at least 1 charge/);
    await screenshot('suspended');
  } finally {
    runner.child.kill('SIGCONT');
  }
  await eventually(outcome).toBe('Paid.');
  await expectOneCharge();
});

test('after kill -9 and a quick restart, the page explains the 409s and goes on to the payment', async () => {
  const runner = await openOwnRunner();
  await paySlowly();
  await runner.stop('SIGKILL');
  await eventually(outcome).toContain('Outcome unknown');
  await runner.restart();
  // The lease is left to end by itself, since the page once gave up before it did.
  await eventually(outcome).toContain('An earlier request holds the key');
  await eventually(outcome).toBe('Paid.');
  await expectOneCharge();
}, 120_000);

test('when the server stays down, the page gives up in words and never sends the changed amount', async () => {
  await page.clock.install();
  const runner = await openOwnRunner();
  await runner.stop();
  await turnOn('Changed amount');
  await pay();
  await eventually(responses).toContain('No response');
  await page.clock.fastForward(61_000);
  await eventually(outcome).toContain('Outcome unknown. Press Pay');
  await eventually(summary).toContain('charges unknown');
  expect(await page.locator('#timeline').textContent()).not.toContain('$29.99');

  await runner.restart();
  await pay();
  await eventually(async () => (await responses()).slice(-2)).toEqual(['201 Created', '422 idempotency_key_reused']);
  await expectOneCharge();
});

test('the ledger finds a charge behind more than a page of newer ones', async () => {
  await pay();
  await expectOneCharge();
  for (let count = 0; count < 101; count++) await service.api.pay(`newer-${count}`, ORDER);
  await page.reload();
  await expectOneCharge();
});

test("it works by keyboard alone, on a phone's width, in the dark, with the result in view", async () => {
  await page.setViewportSize({ width: 320, height: 640 });
  await page.emulateMedia({ colorScheme: 'dark' });
  for (const key of 'Tab Tab Space Tab Tab Space Tab Tab Enter'.split(' ')) await page.keyboard.press(key);
  await eventually(responses).toEqual(['No response', '201 Replayed', '422 idempotency_key_reused']);
  await expectOneCharge();
  expect(await page.evaluate(() => [document.documentElement.scrollWidth, document.activeElement.textContent])).toEqual(
    [320, 'Pay $19.99'],
  );
  expect(await page.locator('#result').innerText()).toContain('Latest: 422');
  const result = await page.locator('#result').boundingBox();
  const button = await page.getByRole('button', { name: 'Pay' }).boundingBox();
  expect([result.y >= 0, result.y + result.height <= button.y, button.y < 640]).toEqual([true, true, true]);
  await page.screenshot({ path: packagePath('.scratch/screenshots/phone.png') });
});

test.each([
  ['Pass', 'Fail', 'succeeded'],
  ['Fail', 'Fail', 'failed'],
])(
  "the sandbox's bank leads back to the shop after %s, and again after going back for %s",
  async (first, second, status) => {
    const shop = await serve(() => [200]);
    const thanks = `${shop.url}/thanks?order=a%20b`;
    const returnUrl = `${thanks}&redirect_status=earlier`;
    const { json } = await service.api.pay(first, { ...ORDER, paymentMethod: 'pm_sandbox_redirect', returnUrl });
    const expected = `${thanks}&payment_intent=${json.providerId}&redirect_status=${status}`;
    for (const button of [first, second]) {
      await page.goto(json.nextAction.redirectUrl);
      expect(await page.getByRole('heading').textContent()).toBe('Confirm 19.99 USD');
      await screenshot('bank');
      await page.getByRole('button', { name: button }).click();
      await page.waitForURL(expected);
      expect((await service.api.get(`/payments/${json.id}`)).json.status).toBe(status);
    }
  },
);

test("both requests of a double click on the bank's page lead back to the shop", async () => {
  const returnUrl = 'https://shop.example/thanks';
  const { json } = await service.api.pay('twice', { ...ORDER, paymentMethod: 'pm_sandbox_redirect', returnUrl });
  const click = () => fetch(`${json.nextAction.redirectUrl}/pass`, { method: 'POST', redirect: 'manual' });
  const targets = (await Promise.all([click(), click()])).map(({ headers }) => headers.get('location'));
  expect(targets).toEqual(Array(2).fill(`${returnUrl}?payment_intent=${json.providerId}&redirect_status=succeeded`));
});
