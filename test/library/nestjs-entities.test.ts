import 'reflect-metadata';
import { randomUUID } from 'node:crypto';
import { ClassSerializerInterceptor, Controller, Post, UseInterceptors } from '@nestjs/common';
import { Exclude, instanceToPlain } from 'class-transformer';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { CurrentOperation, IdempotencyModule, Idempotent } from '../../lib/idempotency/adapters/nestjs/index.js';
import { idempotent } from '../../lib/idempotency/index.js';
import { listen } from '../support/http-apps.js';
import { sendRaw } from '../support/http-request.js';
import { memoryStore } from '../support/memory-store.js';
import { NEST_PLATFORMS, nestListener } from '../support/nest-app.js';

class User {
  id = 7;
  joinedAt = new Date(0);
  @Exclude() passwordHash = 'secret';
}

class Model extends User {
  toJSON() {
    return { ...this };
  }
}

const REMEDY = /instance of (User|Model).*instanceToPlain/;
const SHOWN = '{"id":7,"joinedAt":"1970-01-01T00:00:00.000Z"}';
let [store, log] = [];

beforeEach(() => {
  store = memoryStore();
  log = vi.spyOn(console, 'error').mockImplementation(() => {});
});
afterEach(() => vi.restoreAllMocks());

describe.each(Object.keys(NEST_PLATFORMS))('on %s', (platform) => {
  /** Sends one request twice. */
  async function sendTwice(handle) {
    @Controller()
    @UseInterceptors(ClassSerializerInterceptor)
    class Users {
      @Post()
      @Idempotent()
      create(@CurrentOperation() operation) {
        return handle(operation);
      }
    }
    const imports = [IdempotencyModule.forRoot({ name: 'users', tenant: 'global', store })];
    const url = await listen(nestListener(platform, { imports, controllers: [Users] }));
    const request = { body: '{}', headers: { 'content-type': 'application/json', 'idempotency-key': randomUUID() } };
    const responses = [await sendRaw(url, request), await sendRaw(url, request)];
    expect(JSON.stringify([responses, [...store.records]])).not.toContain('secret');
    return responses;
  }

  test.each([
    ['an entity', () => new User()],
    ['an entity deep in plain data', () => ({ users: [new User()] })],
    ['an entity with toJSON', () => new Model()],
  ])('a transaction that returns %s commits nothing, and names the remedy', async (_name, make) => {
    const errors = [];
    const responses = await sendTwice(({ transaction }) =>
      transaction('sign up', (client) => client.push('users') && make()).catch((error) => {
        errors.push(error.message);
        throw error;
      }),
    );
    expect([responses, await store.samples.count('users')]).toMatchObject([[{ status: 500 }, { status: 500 }], 0]);
    expect(errors).toEqual([expect.stringMatching(REMEDY), expect.stringMatching(REMEDY)]);
  });

  test('a step that returns an entity does not run again, and the log names the remedy', async () => {
    const signUp = vi.fn(() => new User());
    for (const { text } of await sendTwice(({ step }) => step('sign up', signUp))) {
      expect(JSON.parse(text).code).toBe('idempotency_result_not_stored');
    }
    expect([signUp.mock.calls.length, String(log.mock.calls)]).toEqual([1, expect.stringMatching(REMEDY)]);
  });

  test('a checkpoint takes no entity', async () => {
    const responses = await sendTwice(
      ({ checkpoint, checkpoints }) => checkpoints.user ?? checkpoint('user', new User()),
    );
    expect(responses).toMatchObject([{ status: 500 }, { status: 500 }]);
  });

  test.each(['step', 'transaction'])('with the remedy, a resumed %s gives what the serializer would', async (kind) => {
    const signUp = vi.fn(() => instanceToPlain(new User()));
    const [, resumed] = await sendTwice(async (operation) => {
      const user = await operation[kind]('sign up', signUp);
      if (operation.attempt === 1) throw new Error('Once more');
      return user;
    });
    expect([resumed.status, resumed.text, signUp.mock.calls.length]).toEqual([201, SHOWN, 1]);
  });
});

test("outside NestJS a step may return an SDK's instance, and a transaction may not", async () => {
  const returning = (kind, value) =>
    idempotent((_key, operation) => operation[kind]('a', () => value), { name: kind, key: String, store })(
      randomUUID(),
    );
  expect(await returning('step', new User())).toMatchObject({ id: 7 });
  await expect(returning('transaction', new User())).rejects.toThrow(REMEDY);
  const row = Object.assign(Object.create(null), { at: new Date(0), bytes: Buffer.from('a'), none: null });
  expect(await returning('transaction', [row])).toEqual([JSON.parse(JSON.stringify(row))]);
});
