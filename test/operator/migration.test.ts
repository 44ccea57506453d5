import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createRuntime, servicesFor } from '../../lib/api/index.js';
import {
  carryOut,
  listMovements,
  listPayments,
  listRefunds,
  migrate,
  redactPayment,
} from '../../lib/payments/index.js';
import { ALL_TIME } from '../../lib/shared/date-range.js';
import { useService } from '../support/service.js';
import { PAYMENTS, putAll, restoreShop, shop } from './format-1-shop.js';
import { eventsOf } from './stream.js';

const service = useService();
const { tenant } = shop.unfinished[0];
const PAGE = { limit: 100, cursor: undefined, created: ALL_TIME };
const stored = (kind) => shop.payments.filter((item) => item.kind === kind && item.tenant === tenant);
const adas = stored('payment').filter(({ customer }) => customer === 'cus_ada');
const newestFirst = (entries) =>
  entries
    .map(({ id }) => id)
    .sort()
    .reverse();
const put = (...items) => putAll(service.database, PAYMENTS, items);

/** A new process of a deployment that has been lowered to one shard. */
function newProcess() {
  const settings = { mode: 'test', deploymentId: 'shop', paymentsTable: PAYMENTS, shards: 1 };
  const stripe = { secretKey: service.ledger.secretKey, stripeApiUrl: service.stripeFaults.endpoint };
  return servicesFor(createRuntime({ ...settings, ...stripe }, service.database.client));
}

async function lists(services = newProcess()) {
  const listings = [
    await listPayments(services, { ...PAGE, tenant }),
    await listPayments(services, { ...PAGE, tenant, customer: 'cus_ada' }),
    await listRefunds(services, { ...PAGE, tenant }),
  ];
  return listings.map((listing) => listing.entries?.map(({ id }) => id) ?? listing);
}
const WHOLE_LISTS = [stored('payment'), adas, stored('refund')].map(newestFirst);

beforeEach(async () => {
  await service.api.stop();
  await restoreShop(service);
});
afterEach(() => vi.useRealTimers());

test('a runner migrates by itself, with no event, and shows every old record in every new list', async () => {
  const eventsBefore = await eventsOf(service);
  const api = await service.startRunner();
  const paths = [
    '/payments?limit=100',
    '/payments?customer=cus_ada',
    '/refunds',
    `/payments?providerId=${adas[0].providerId}`,
  ];
  const pages = await Promise.all(paths.map((path) => api.get(path)));
  await api.stop();

  expect(pages.map(({ json }) => json.data.map(({ id }) => id))).toEqual([...WHOLE_LISTS, [adas[0].id]]);
  expect(await eventsOf(service)).toEqual(eventsBefore);
  expect(await newProcess().deployment.highestShards(newProcess().deadline)).toBe(8);
});

test('until it has finished, a list is whole or says that it is not ready', async () => {
  const reader = newProcess();
  expect(await lists(reader)).toEqual([WHOLE_LISTS[0], 'notReady', 'notReady']);
  await migrate(newProcess());
  expect(await lists(reader)).toEqual(WHOLE_LISTS);
});

test('after a crash it goes on from its last page', async () => {
  await put(...Array.from({ length: 200 }, (_, index) => ({ pk: `filler#${index}`, sk: 'item' })));
  const scans = () => service.storeFaults.calls.filter(({ operation }) => operation === 'Scan').length;
  service.storeFaults.inject('down', { on: 'Scan', skip: 2 });
  await expect(migrate(newProcess())).rejects.toThrow();
  expect((await lists())[2]).toBe('notReady');
  expect(await listMovements(newProcess(), { ...PAGE, tenant })).toBe('notReady');

  service.storeFaults.heal();
  const scansBefore = scans();
  expect((await migrate(newProcess())).finished).toBe(true);
  expect([scans() - scansBefore, await lists()]).toEqual([1, WHOLE_LISTS]);
});

test('a redaction and a change of a refund that come after its scan both hold', async () => {
  const scan = service.storeFaults.inject('holdReply', { on: 'Scan' });
  const migration = migrate(newProcess());
  await scan.hit;
  const services = newProcess();
  await carryOut(services, await redactPayment(services, adas[0]));
  const previous = await services.table.get(stored('refund')[0], services.deadline);
  const record = { ...previous, status: 'failed', version: previous.version + 1 };
  await services.table.database.write(services.table.writesOf({ record, previous }), services.deadline);
  scan.release();
  await migration;

  expect(await services.table.get(record, services.deadline)).toEqual(record);
  const pointers = (await service.database.items(PAYMENTS)).filter(({ pk }) => pk.includes('#customer#'));
  expect(pointers.map(({ sk }) => sk)).toEqual(expect.arrayContaining(newestFirst(adas.slice(1))));
  expect(pointers.map(({ sk }) => sk)).not.toContain(adas[0].id);
});

test.each([
  ['during the deploy', 21 * 60_000],
  ['after a rollback', 3 * 86400_000],
])('a second scan finds what the old release wrote %s, and then it is over', async (_when, laterMs) => {
  await migrate(newProcess());
  await put(stored('refund')[0]);
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + laterMs });
  if (laterMs > 86400_000) expect((await lists())[2]).toBe('notReady');
  expect(await migrate(newProcess())).toEqual({ finished: true, migrated: 1 });
  expect(await lists()).toEqual(WHOLE_LISTS);

  const callsBefore = service.storeFaults.calls.length;
  await migrate(newProcess());
  expect(service.storeFaults.calls.slice(callsBefore).map(({ operation }) => operation)).toEqual(['GetItem']);
});
