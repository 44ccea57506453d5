import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PutCommand } from '@aws-sdk/lib-dynamodb';
import { afterAll, beforeAll, expect, vi } from 'vitest';
import { PaymentsClient } from '../../lib/client/index.js';
import { main } from '../../lib/tools/cli/main.js';
import { useDeployment } from '../support/deployment.js';
import { TABLE_NAMES } from '../support/service.js';

/** A deployment with the client and the command line in this process, so that all of them share one clock. */
export function useShop() {
  const service = useDeployment();
  const folder = mkdtempSync(join(tmpdir(), 'shop-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  // The commands find a local deployment by this item.
  beforeAll(async () => {
    const Item = { pk: 'local', sk: 'deployment', format: 1, deploymentId: 'first' };
    await service.database.documents.send(new PutCommand({ TableName: TABLE_NAMES.paymentsTable, Item }));
  });

  service.goTo = (time) => service.pass(Date.parse(time) - Date.now());

  service.client = new PaymentsClient({
    url: 'http://127.0.0.1',
    async fetch(url, { method, headers, body }) {
      const request = { key: headers.get('idempotency-key') ?? undefined, body };
      const response = await service.api.send(method, url.pathname + url.search, request);
      response.headers.delete('retry-after');
      return new Response(response.text, response);
    },
  });

  service.run = async (...parameters) => {
    const { secretKey } = service.ledger;
    const stripe = { STRIPE_SECRET_KEY: secretKey, STRIPE_API_URL: service.stripeFaults.endpoint };
    for (const entry of Object.entries({ ...service.database.environment, ...stripe })) vi.stubEnv(...entry);
    const spies = ['log', 'error'].map((name) => vi.spyOn(console, name).mockImplementation(() => {}));
    try {
      await main(parameters);
      const code = process.exitCode ?? 0;
      const [lines, errors] = spies.map((spy) => spy.mock.calls.flat());
      return { code, lines, stderr: errors.join('\n') };
    } finally {
      for (const spy of spies) spy.mockRestore();
      vi.unstubAllEnvs();
      process.exitCode = undefined;
    }
  };

  service.exportText = async (kind, name, ...options) => {
    const { code, stderr } = await service.run('export', kind, ...options, '--output', join(folder, name));
    expect(code, stderr).toBe(0);
    return readFileSync(join(folder, name), 'utf8');
  };

  service.movementsOf = async (from, to = from) =>
    JSON.parse(await service.exportText('movements', 'rows.json', '--from', from, '--to', to));

  service.verify = async (from, to = from) => {
    const { code, lines } = await service.run('verify', '--from', from, '--to', to, '--json');
    const reports = lines.map((line) => JSON.parse(line));
    const { totals, error } = reports.pop();
    expect(error).toBeUndefined();
    return { code, totals, differences: reports.map(({ difference }) => difference) };
  };
  return service;
}

/** Our rows, or the Stripe model's, in a form that can be compared. */
export const summaryOf = (rows) =>
  rows.map((row) => `${row.type} ${row.amount} ${row.currency} ${row.providerId ?? row.objectId}`).sort();
