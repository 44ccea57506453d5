import 'reflect-metadata';
import { randomUUID } from 'node:crypto';
import {
  BadRequestException,
  Body,
  Catch,
  ClassSerializerInterceptor,
  Controller,
  Header,
  HttpCode,
  HttpException,
  Post,
  Redirect,
  RequestTimeoutException,
  Res,
  UploadedFile,
  UseFilters,
  UseGuards,
  UseInterceptors,
  ValidationPipe,
} from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { FileInterceptor } from '@nestjs/platform-express';
import { Exclude } from 'class-transformer';
import { IsInt } from 'class-validator';
import { catchError, from, map, mergeMap, of, race, retry, throwError } from 'rxjs';
import { describe, expect, test, vi } from 'vitest';
import { CurrentOperation, IdempotencyModule, Idempotent } from '../../lib/idempotency/adapters/nestjs/index.js';
import { GLOBAL, upload, useAccounts } from '../support/accounts.js';
import { listen } from '../support/http-apps.js';
import { sendRaw } from '../support/http-request.js';
import { gate } from '../support/library.js';
import { NEST_PLATFORMS, nestListener } from '../support/nest-app.js';

const { headersWith, debit, credit, failing, balances } = useAccounts();

class User {
  id = randomUUID();
  @Exclude() passwordHash = 'secret';
}

class Transfer {
  @IsInt() amount;
}

const piping = (...operators) => ({ intercept: (_context, next) => next.handle().pipe(...operators) });

async function serve(platform, controller, { prepare, ...metadata } = {}) {
  const imports = [IdempotencyModule.forRootAsync({ useFactory: async () => GLOBAL })];
  const url = await listen(nestListener(platform, { imports, controllers: [controller], ...metadata }, { prepare }));
  return ({ body = '{"amount":1}', headers } = {}) => sendRaw(url, { body, headers: headersWith(headers) });
}

describe.each(Object.keys(NEST_PLATFORMS))('on %s', (platform) => {
  /** One route. `decorator` stands above `@Idempotent()`, where an interceptor is nearest to the handler. */
  async function start(handle, decorator = UseInterceptors(), settings = {}) {
    const runs = vi.fn(handle);
    @Controller()
    class Transfers {
      @Post()
      @decorator
      @Idempotent()
      create(
        @CurrentOperation() operation,
        @Res({ passthrough: true }) res,
        @Body(new ValidationPipe({ expectedType: Transfer })) _body,
      ) {
        return runs(operation, res);
      }
    }
    return Object.assign(await serve(platform, Transfers, settings), { runs: runs.mock.calls });
  }

  function transfer({ write }) {
    write(debit());
    write(credit());
    return new User();
  }

  test('a replay has the bytes that left the interceptors, and the status and headers of the decorators', async () => {
    @Controller()
    @UseInterceptors(ClassSerializerInterceptor)
    class Users {
      @Post()
      @HttpCode(202)
      @Header('Cache-Control', 'no-store')
      @Idempotent()
      create(@CurrentOperation() operation) {
        return of(transfer(operation));
      }
    }
    const providers = [
      { provide: APP_INTERCEPTOR, useValue: piping(map((user) => ({ user, length: user.id.length }))) },
    ];
    const prepare = (app) => app.useGlobalInterceptors(piping(map((user) => ({ ...user, at: Math.random() }))));
    const send = await serve(platform, Users, { providers, prepare });
    const [first, retry] = [await send(), await send()];
    expect(Object.keys(JSON.parse(first.text).user)).toEqual(['id', 'at']);
    const headers = { 'cache-control': 'no-store', 'content-type': 'application/json; charset=utf-8' };
    expect([first, retry]).toMatchObject(
      [false, true].map((replayed) => ({ status: 202, text: first.text, headers, replayed })),
    );
    expect(await balances()).toEqual([1, 1]);
  });

  test('guards run for replays', async () => {
    const canActivate = (context) => !context.switchToHttp().getRequest().headers.authorization;
    const send = await start(transfer, UseGuards({ canActivate }));
    await send();
    expect([(await send({ headers: { authorization: 'revoked' } })).status, (await send()).replayed]).toEqual([
      403,
      true,
    ]);
  });

  test("a pipe's refusal is the same for a retry, and leaves the key to the corrected request", async () => {
    const send = await start(transfer);
    const first = await send({ body: '{"amount":"1"}' });
    expect([first.status, (await send({ body: '{"amount":"1"}' })).text, send.runs]).toEqual([400, first.text, []]);
    expect([(await send()).status, await balances()]).toEqual([201, [1, 1]]);
  });

  test("a handler's own 400 keeps the key from another request", async () => {
    const send = await start(() => Promise.reject(new BadRequestException()));
    expect([(await send()).status, (await send({ body: '{"amount":2}' })).status]).toEqual([400, 422]);
  });

  @Catch()
  class AlwaysOk {
    catch(_error, host) {
      host.getArgByIndex(1).status(200).send('Failed');
    }
  }

  test.each([
    ['Nest', UseInterceptors(), 400],
    ['a filter', UseFilters(new AlwaysOk()), 200],
    ['an interceptor', UseInterceptors(piping(catchError(() => of('Failed')))), 201],
    ['an interceptor that retries', UseInterceptors(piping(retry(2))), 400],
  ])('a thrown exception commits nothing when %s handles it', async (_who, decorator, status) => {
    const send = await start(({ write }) => {
      write(debit());
      throw new BadRequestException();
    }, decorator);
    expect([(await send()).status, (await send()).status, send.runs.length]).toEqual([status, status, 2]);
    expect(await balances()).toEqual([0, 0]);
  });

  test.each([
    ['an interceptor throws', transfer, piping(mergeMap(() => throwError(() => new BadRequestException())))],
    ['the result is not JSON', (operation) => ({ ...transfer(operation), cents: 1n }), piping()],
  ])('nothing is committed when %s after the handler', async (_what, handle, interceptor) => {
    vi.spyOn(console, 'error').mockImplementation(() => {});
    const prepare = (app) => app.useGlobalFilters(new AlwaysOk());
    const send = await start(handle, UseInterceptors(interceptor), { prepare });
    expect((await send()).text).toBe('Failed');
    await expect.poll(send).toMatchObject({ text: 'Failed', replayed: false });
    expect(await balances()).toEqual([0, 0]);
  });

  test.each([
    [408, () => throwError(() => new RequestTimeoutException())],
    [201, () => of('Later')],
  ])(
    'a timeout that answers %i between two writes commits neither, and the key waits for the handler',
    async (status, answer) => {
      const between = gate();
      let isSlow = true;
      const intercept = (_context, next) =>
        isSlow ? race(next.handle(), from(between.reached).pipe(mergeMap(answer))) : next.handle();
      const send = await start(async ({ write }) => {
        write(debit());
        await between.pass();
        write(credit());
      }, UseInterceptors({ intercept }));
      expect([(await send()).status, (await send()).status, await balances()]).toEqual([status, 409, [0, 0]]);
      isSlow = false;
      between.open();
      await expect.poll(send).toMatchObject({ status: 201, replayed: false });
      expect([send.runs.length, await balances()]).toEqual([2, [1, 1]]);
    },
  );

  test.each([
    ['@Redirect', Redirect('/other', 302), () => ({ url: '/thanks' })],
    ['res.redirect', UseInterceptors(), (res) => res.status(302).redirect('/thanks')],
  ])('%s commits the writes once, and a retry is redirected too', async (_how, decorator, respond) => {
    const send = await start((operation, res) => transfer(operation) && respond(res), decorator);
    const redirect = { status: 302, headers: { location: '/thanks' } };
    expect([await send(), await send(), await balances()]).toMatchObject([
      redirect,
      { ...redirect, replayed: true },
      [1, 1],
    ]);
  });

  test.each([
    ['throws its exception', () => Promise.reject(new HttpException('No funds', 402)), 402],
    ['cannot return what no serializer has seen', () => new User(), 500],
  ])('ifConditionFails %s', async (_what, ifConditionFails, status) => {
    const send = await start((operation) => {
      operation.write(failing(), { ifConditionFails });
      return transfer(operation);
    });
    const response = await send();
    expect([response.status, response.text.includes('secret'), await balances()]).toEqual([status, false, [0, 0]]);
  });

  test('without the module, a route does not run unprotected', async () => {
    const send = await start(transfer, undefined, { imports: [] });
    expect([(await send()).status, send.runs]).toEqual([500, []]);
  });
});

test('an upload through FileInterceptor counts by its content', async () => {
  @Controller()
  class Scans {
    @Post()
    @UseInterceptors(FileInterceptor('scan'))
    @Idempotent()
    create(@UploadedFile() file) {
      return String(file.buffer);
    }
  }
  const send = await serve('Express', Scans);
  expect([
    await send(await upload('one')),
    await send(await upload('one')),
    await send(await upload('two')),
  ]).toMatchObject([{ text: 'one', replayed: false }, { text: 'one', replayed: true }, { status: 422 }]);
});

test('a handler that sends its own response, and a whole controller, are refused with the remedy', () => {
  expect(() => {
    class Orders {
      @Idempotent()
      create(@Res() _res) {}
    }
    return Orders;
  }).toThrow(/Orders.create.*passthrough: true/);
  expect(() => Idempotent()(class {})).toThrow('each method');
});

test('@CurrentOperation() on a route that is not protected names the remedy', async () => {
  @Controller()
  @UseFilters({ catch: (error, host) => host.getArgByIndex(1).status(500).send(error.message) })
  class Orders {
    @Post()
    create(@CurrentOperation() _operation) {}
  }
  expect((await (await serve('Express', Orders))()).text).toMatch(/Orders.create.*Add @Idempotent/);
});

test("a unit test may call a protected method, which keeps its arguments and other decorators' metadata", () => {
  class Orders {
    @Idempotent()
    @HttpCode(202)
    create(...all) {
      return all;
    }
  }
  const orders = new Orders();
  expect([orders.create(1, 2), Reflect.getMetadata('__httpCode__', orders.create)]).toEqual([[1, 2], 202]);
});
