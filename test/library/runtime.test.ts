import { afterEach, describe, expect, test, vi } from 'vitest';
import { LogLine } from '../../lib/api/runtime/log.js';
import { Secret } from '../../lib/api/runtime/secret.js';
import { readSecret } from '../../lib/api/runtime/secrets-manager.js';
import { Deadline } from '../../lib/shared/deadline.js';

vi.mock('../../lib/api/runtime/secrets-manager.js', () => ({ readSecret: vi.fn() }));

afterEach(() => {
  vi.useRealTimers();
  readSecret.mockReset();
});

describe('a secret', () => {
  const read = (secret) => secret.read(Deadline.of());

  test('is read once for all who wait for it, and again after five minutes', async () => {
    vi.useFakeTimers();
    readSecret.mockResolvedValueOnce('first').mockResolvedValueOnce('rotated');
    const secret = new Secret(undefined, 'id');
    secret.prefetch();
    expect(await Promise.all([read(secret), read(secret)])).toEqual(['first', 'first']);
    vi.advanceTimersByTime(5 * 60_000);
    expect(await read(secret)).toBe('rotated');
  });

  test('is read again after an early read failed, and that error names the secret and the cause', async () => {
    readSecret.mockRejectedValueOnce(new Error('early')).mockRejectedValueOnce(new Error('denied'));
    const secret = new Secret(undefined, 'id');
    secret.prefetch();
    await expect.poll(() => readSecret.mock.settledResults).toMatchObject([{ type: 'rejected' }]);
    await expect(read(secret)).rejects.toThrow('The secret id could not be read: Error: denied');
  });

  test.each([
    ['fails', () => Promise.reject(new Error('outage'))],
    ['hangs', () => new Promise(() => {})],
  ])('stays in use while Secrets Manager %s, and only one request waits for that', async (_, outage) => {
    readSecret.mockResolvedValueOnce('first').mockImplementation(outage);
    const secret = new Secret(undefined, 'id');
    await read(secret);
    secret.invalidate();
    expect([await read(secret), await read(secret), readSecret.mock.calls.length]).toEqual(['first', 'first', 2]);
  });
});

describe('a log line', () => {
  function lineOf(fill) {
    const writeLog = vi.fn();
    fill(new LogLine({ settings: { deploymentId: 'd' }, writeLog }, 'f', 'r')).write();
    return JSON.parse(writeLog.mock.calls[0][0]);
  }

  test.each([
    ['JSON that does not parse', () => JSON.parse('{"card": alice@example.com}')],
    ['a failed conversion', () => BigInt('alice@example.com')],
    ['a message that looks like a stack', () => BigInt('\n    at alice@example.com (file.js:1:1)')],
    ["an error's other members", () => Promise.reject(Object.assign(new Error('No.'), { Item: 'alice@example.com' }))],
  ])('has the stack and no request data for %s', async (_, fail) => {
    const cause = await (async () => fail())().catch((error) => error);
    const line = lineOf((log) => log.fail(new Error('Failed', { cause })));
    expect(line.error).toContain(`Error: Failed, caused by ${cause.name}`);
    expect(line.stack.join()).toContain('runtime.test.ts');
    expect(JSON.stringify(line)).not.toContain('alice');
  });

  test('makes no billed metric of a count of zero', () => {
    const line = lineOf((log) => log.measure('RecordsRepaired', 0).measure('ReconcilerLag', 0).measure('New'));
    expect(line._aws.CloudWatchMetrics[0].Metrics.map(({ Name }) => Name)).toEqual(['ReconcilerLag', 'New']);
  });
});
