import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { withIdempotency } from '../../lib/idempotency/adapters/fetch/index.js';
import { GLOBAL, useAccounts } from '../support/accounts.js';

const { headersWith, debit, balances } = useAccounts();

// As dependencies of ours, these would add hundreds of megabytes to every install. Their redirects need no compiler.
const PACKAGES = ['next@16.5.3', 'react@19', 'react-dom@19', '@sveltejs/kit@2.70.4'];
const folder = mkdtempSync(join(tmpdir(), 'redirects-'));
let next;
let svelteKit;
beforeAll(async () => {
  const options = ['--prefix', folder, '--ignore-scripts', '--omit=optional', '--legacy-peer-deps'];
  await promisify(execFile)('npm', ['install', ...options, ...PACKAGES], { cwd: folder });
  next = createRequire(join(folder, 'index.js'))('next/navigation');
  svelteKit = await import(join(folder, 'node_modules/@sveltejs/kit/src/exports/index.js'));
}, 300_000);
afterAll(() => rmSync(folder, { recursive: true }));

const request = () => new Request('https://shop.example/', { method: 'POST', headers: headersWith() });

const orderThen = (leave) =>
  withIdempotency(({ idempotency }) => {
    idempotency.write(debit());
    return leave();
  }, GLOBAL);

test.each([
  ["Next.js's redirect", 307, (location) => next.redirect(location)],
  ["Next.js's permanentRedirect", 308, (location) => next.permanentRedirect(location)],
  ["SvelteKit's redirect", 303, (location) => svelteKit.redirect(303, location)],
])('%s commits the writes once, and a retry is redirected too', async (_name, status, redirect) => {
  const location = '/thanks;v=1?order=7';
  const handler = orderThen(() => redirect(location));
  const seen = ({ status, headers }) => [status, headers.get('location'), headers.get('idempotent-replayed')];
  expect(seen(await handler(request()))).toEqual([status, location, null]);
  expect(seen(await handler(request()))).toEqual([status, location, 'true']);
  expect(await balances()).toEqual([1, 0]);
});

test.each([
  ["Next.js's notFound", () => next.notFound(), { digest: expect.stringContaining('404') }],
  ["SvelteKit's error", () => svelteKit.error(404), { status: 404 }],
])('%s goes to the framework, and commits nothing', async (_name, leave, thrown) => {
  await expect(orderThen(leave)(request())).rejects.toMatchObject(thrown);
  expect(await balances()).toEqual([0, 0]);
});
