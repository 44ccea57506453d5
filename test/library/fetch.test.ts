import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createStaticHandler, redirect } from 'react-router';
import { describe, expect, test, vi } from 'vitest';
import { withIdempotency } from '../../lib/idempotency/adapters/fetch/index.js';
import { GLOBAL, useAccounts } from '../support/accounts.js';
import { memoryStore } from '../support/memory-store.js';

const { headersWith, debit, balances } = useAccounts();
const request = (method = 'POST') =>
  new Request('https://shop.example/', { method, body: '1', headers: headersWith() });

test("a form's field may be the key, and the handler can still read the form", async () => {
  const key = async (request) => (await request.clone().formData()).get('key')?.toString();
  const echo = async (request) => Response.json([(await request.formData()).get('item'), Math.random()]);
  const handler = withIdempotency(echo, { name: 'orders', tenant: 'global', key });
  const post = (fields) =>
    handler(new Request('http://shop.example/', { method: 'POST', body: new URLSearchParams(fields) }));
  const order = async () => (await post({ key: headersWith()['idempotency-key'], item: 'tea' })).json();
  const first = await order();
  expect([first[0], await order(), (await post({ item: 'tea' })).status]).toEqual(['tea', first, 400]);
});

test("the framework's further arguments are passed on, and immutable responses are replayed", async () => {
  const handler = withIdempotency(
    (_request, { params }) => Response.redirect(`https://shop.example/${params.id}`, 303),
    GLOBAL,
  );
  await handler(request(), { params: { id: 1 } });
  const { status, headers } = await handler(request(), { params: { id: 2 } });
  expect([status, headers.get('location')]).toEqual([303, 'https://shop.example/1']);
});

test('a body that never ends is a stream, unless the request takes no key', async () => {
  vi.spyOn(console, 'error').mockImplementation(() => {});
  const { setTimeout } = globalThis;
  vi.spyOn(globalThis, 'setTimeout').mockImplementation((run, ms, why) =>
    setTimeout(run, why === 'stillOpen' ? 1 : ms, why),
  );
  const handler = withIdempotency(() => new Response(new ReadableStream()), GLOBAL);
  expect((await (await handler(request())).json()).detail).toContain('streamed');
  expect((await handler(new Request('https://shop.example/'))).body.locked).toBe(false);
});

test('a request without a length is read only up to the limit', async () => {
  const body = new ReadableStream({ pull: (stream) => stream.enqueue(Buffer.alloc(2 ** 20, ' ')) });
  const endless = new Request('https://shop.example/', {
    method: 'POST',
    body,
    duplex: 'half',
    headers: headersWith(),
  });
  expect((await withIdempotency(() => new Response(), GLOBAL)(endless)).status).toBe(413);
});

test("React Router's thrown redirect commits the writes once, and `tenant` gets the action's arguments", async () => {
  const action = withIdempotency(
    ({ request, params }) => {
      request.idempotency.write(debit());
      throw redirect(`/orders/${params.id}`, { status: 303, headers: { 'Set-Cookie': 'cart=' } });
    },
    { name: 'shop', tenant: ({ params }) => params.id },
  );
  const routes = createStaticHandler([{ path: '/:id', action }]);
  const send = () =>
    routes.queryRoute(new Request('https://shop.example/7', { method: 'POST', headers: headersWith() }));
  const seen = ({ status, headers }) => [status, headers.get('location'), headers.get('set-cookie')];
  expect([seen(await send()), seen(await send()), await balances()]).toEqual([
    [303, '/orders/7', 'cart='],
    [303, '/orders/7', null],
    [1, 0],
  ]);
});

test.each([
  ['a response that is no redirect', new Response('No such product', { status: 404 })],
  ["an HTTP client's error about a redirect", Object.assign(new Error('Moved'), { status: 302, location: '/x' })],
])('%s commits nothing when it is thrown', async (_what, thrown) => {
  const handler = withIdempotency(({ idempotency }) => {
    idempotency.write(debit());
    throw thrown;
  }, GLOBAL);
  await expect(handler(request())).rejects.toBe(thrown);
  expect(await balances()).toEqual([0, 0]);
});

describe.each(['transaction', 'step'])('a redirect that is thrown inside a %s', (method) => {
  test.each([
    ['Next.js', Object.assign(new Error('NEXT_REDIRECT'), { digest: 'NEXT_REDIRECT;replace;/thanks;307;' })],
    ['SvelteKit', { status: 303, location: '/thanks' }],
    ['React Router', redirect('/thanks')],
  ])('is an error and no response, as %s throws it', async (_framework, thrown) => {
    const store = memoryStore();
    const leave = vi.fn().mockRejectedValueOnce(thrown);
    const order = async (client) => {
      if (method === 'transaction') await store.samples.incrementWith(client, 'orders');
      await leave();
    };
    const handler = withIdempotency(
      async ({ idempotency }) => {
        await idempotency[method]('order', order);
        throw thrown;
      },
      { ...GLOBAL, store },
    );
    const error = await handler(request()).catch((error) => error);
    expect([error.message, error.cause]).toEqual([expect.stringContaining('Redirect after it'), undefined]);
    expect(await store.samples.count('orders')).toBe(0);

    const { headers } = await handler(request());
    expect([headers.get('location'), headers.get('idempotent-replayed')]).toEqual(['/thanks', null]);
    expect(await store.samples.count('orders')).toBe(method === 'transaction' ? 1 : 0);
  });
});

test('a garbage collection leaves the body readable', async () => {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  const handler = withIdempotency(async (incoming) => {
    for (let round = 0; round < 3; round++) await sleep(5, collectGarbage());
    return new Response(await incoming.text());
  }, GLOBAL);
  expect(await (await handler(request())).text()).toBe('1');
});

test('a request whose body has been read is never taken as equal', async () => {
  const used = request();
  await used.text();
  await expect(withIdempotency(() => new Response(), GLOBAL)(used)).rejects.toThrow('request.clone()');
});
