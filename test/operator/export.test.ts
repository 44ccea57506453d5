import { randomUUID } from 'node:crypto';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { describe, expect, onTestFinished, test } from 'vitest';
import { formatterFor } from '../../lib/tools/cli/export-formats.js';
import { cli } from '../caller/run-cli.js';
import { ORDER } from '../support/runner.js';
import { useService } from '../support/service.js';

/** Runs a command on the local runner's data, in the runner's own environment. */
const commandsFor =
  (service) =>
  (...parameters) =>
    cli(parameters, {
      ...service.database.environment,
      STRIPE_SECRET_KEY: service.ledger.secretKey,
      STRIPE_API_URL: service.stripeFaults.endpoint,
    });

describe('export', () => {
  const service = useService();
  const run = commandsFor(service);
  const pay = async (fields, tenant) => (await service.api.pay(randomUUID(), { ...ORDER, ...fields }, { tenant })).json;

  test('keeps text as text in CSV, whichever separator a spreadsheet expects, and unchanged in JSON', async () => {
    const formulas = ['=1+1', '+1', '-1', '@SUM(A1)', ' \t=1', '＝1', 'a;=1', 'a\n=1', 'a;"=1'];
    const harmless = ['注文 💳', 'a, "b"\r\nc', 'x=1'];
    const ids = [];
    for (const text of [...formulas, ...harmless])
      ids.push((await pay({ description: text, reference: text.trim() }, 'texts')).id);

    const { stdout: csv } = await run('export', 'payments');
    const rows = parse(csv, { bom: true, columns: true });
    const descriptions = ids.map((id) => rows.find((row) => row.id === id).description);
    expect(descriptions.map((text) => text.replaceAll("'", ''))).toEqual([...formulas, ...harmless]);
    expect(descriptions.slice(formulas.length)).toEqual(harmless);
    for (const cell of [...rows.flatMap(Object.values), ...csv.split(/[;\r\n]/)])
      expect(cell).not.toMatch(/^[\s"]*[-=+@＝]/);

    const { stdout: json } = await run(
      'export',
      'payments',
      '--format',
      'JSON',
      '--url',
      service.api.url,
      '--token',
      'texts',
    );
    expect(JSON.parse(json).map(({ description }) => description)).toEqual([...formulas, ...harmless].reverse());
  });

  test('writes each currency in its own units, for every tenant, and only within the range', async () => {
    const prices = [
      [{ amount: 999_999_999_999 }, '9999999999.99 USD'],
      [{ amount: 1999, currency: 'jpy' }, '1999 JPY'],
      [{ amount: 1990, currency: 'kwd' }, '1.990 KWD'],
      [{ amount: 50_000, currency: 'isk', amountUnit: 'stripe' }, '500.00 ISK'],
      [{ amount: 5000, currency: 'mga', amountUnit: 'stripe' }, '5000 MGA'],
    ];
    const payments = [];
    for (const [price] of [...prices, [{}]]) payments.push(await pay(price, randomUUID()));
    const { stdout } = await run(
      'export',
      'payments',
      '--from',
      payments[0].createdAt,
      '--to',
      payments.at(-1).createdAt,
    );
    const written = parse(stdout, { bom: true, columns: true }).map((row) => `${row.amount} ${row.currency}`);
    expect(written.sort()).toEqual(prices.map(([, text]) => text).sort());
  });

  test('keeps a reference that looks like a number or a date as text, and leaves others alone', () => {
    const referenceIn = (reference) => {
      const { start, entry } = formatterFor('movements', { format: 'csv' });
      return parse(start + entry({ reference, amount: -5, currency: 'usd' }), { bom: true, columns: true })[0]
        .reference;
    };
    const values = ['000417', '0', '123456789012', '12E3', '1.10', '1,000', '1-2', '2027/01/31', '10:30', '5%', '$5'];
    for (const text of [...values, '(5)', ' 7', '０４１７', 'MAR-1', '1 sept', '9 am', 'TRUE']) {
      expect(referenceIn(text)).toBe(`'${text}`);
    }
    for (const text of ['417', '#0417', 'order-0417', 'marker-1', 'May', 'e1', '2027-01-31T09:30:00.000Z']) {
      expect(referenceIn(text)).toBe(text);
    }
  });

  test("gives a refund its own reference and metadata, beside its order's reference", async () => {
    const fields = { reference: 'return 1', metadata: { by: 'Ada' } };
    await service.api.refund((await pay({ reference: 'order 7' })).id, fields);
    const rowsOf = async (...options) =>
      parse((await run('export', 'refunds', ...options)).stdout, { bom: true, columns: true });
    const own = { refundReference: 'return 1', metadata: '{"by":"Ada"}' };
    expect(await rowsOf()).toMatchObject([{ ...own, reference: 'order 7' }]);
    expect(await rowsOf('--url', service.api.url)).toMatchObject([{ ...own, reference: '' }]);
  });

  test("of movements through the API gives the operator's rows for the caller's tenant alone", async () => {
    const { id } = await pay({ reference: 'order 8' }, 'books');
    await pay({ reference: 'order 8' }, 'other books');
    const rowsOf = async (...options) =>
      JSON.parse((await run('export', 'movements', '--format', 'json', ...options)).stdout);
    const { tenant, ...row } = (await rowsOf()).find(({ paymentId }) => paymentId === id);
    expect(row).toMatchObject({ type: 'capture', reference: 'order 8' });
    expect(await rowsOf('--url', service.api.url, '--token', 'books')).toEqual([row]);
    expect(await rowsOf('--url', service.api.url, '--token', 'books', '--to', row.at)).toEqual([]);
  });

  test('of nothing is a valid file, and one that fails leaves no file', async () => {
    expect(JSON.parse((await run('export', 'refunds', '--format', 'json', '--to', '2020-01')).stdout)).toEqual([]);
    const folder = mkdtempSync(join(tmpdir(), 'export-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    service.storeFaults.inject('down', { on: 'Scan' });
    expect((await run('export', 'payments', '--output', join(folder, 'payments.csv'))).code).toBe(1);
    expect(readdirSync(folder)).toEqual([]);
  });
});
