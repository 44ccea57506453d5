import { randomUUID } from 'node:crypto';
import { describe, expect, inject, test } from 'vitest';
import { cli } from '../caller/run-cli.js';
import { ORDER } from '../support/runner.js';
import { useService } from '../support/service.js';
import { deadLetterFor, STACK, useAws } from './aws.js';
import { streamOf } from './stream.js';

const service = useService();
const aws = useAws(service, inject('templates').nested);
const ops = (...parameters) => cli(['ops', ...parameters, '--stack', STACK, '--json'], aws.environment());

test('a new stack is healthy before its reconciler has run', async () => {
  expect(service.api.output).not.toContain('ReconcilerLag');
  expect(await ops('status')).toMatchObject({ code: 0 });
});

describe('dead letters', () => {
  test('whose records have left the stream are rebuilt, with the events that consumers would have had', async () => {
    const order = { ...ORDER, paymentMethod: 'pm_bank_processing', reference: 'a "b"' };
    const { json: payment } = await service.api.pay(randomUUID(), order);
    const intent = service.ledger.setStatus(payment.providerId, 'succeeded');
    await service.api.notify(intent);
    const dispute = service.ledger.addDispute(intent, { amount: 100 });
    await service.api.notify(service.ledger.setStatus(dispute.id, 'won'));
    await service.api.refund(payment.id, { amount: 500 });
    const records = await streamOf(service);
    const eventOf = (type) => records.find(({ event }) => event.type === type).event;

    aws.hasStreamExpired = true;
    aws.queue.push(deadLetterFor(records));
    expect((await ops('republish')).json).toMatchObject({ fromStream: 0, fromRecords: 4, deleted: 1 });
    expect(aws.published).toEqual([
      eventOf('payment.succeeded'),
      eventOf('payment.updated'),
      expect.objectContaining({ type: 'dispute.won', disputeId: dispute.id }),
      eventOf('refund.succeeded'),
    ]);
  });

  test('stay in the queue if the bus refuses an event, or if they cannot be read', async () => {
    await service.api.pay();
    const letter = deadLetterFor((await streamOf(service)).slice(-1));
    aws.queue.push({ ...letter });
    aws.busError = 'ThrottlingException';
    expect(await ops('republish')).toMatchObject({ code: 1, stdout: expect.stringContaining('ThrottlingException') });
    expect(aws.queue).toHaveLength(1);

    Object.assign(aws, { busError: undefined, queue: [{ MessageId: 'stray', Body: 'hello' }, letter] });
    expect(await ops('republish')).toMatchObject({ code: 1, json: { fromStream: 1, unreadable: ['stray'] } });
    expect(aws.queue).toMatchObject([{ Body: 'hello' }]);
  });
});

describe('ops logs', () => {
  const errors = async () =>
    (await ops('logs', 'errors')).json.data.map(({ count, latest }) => [count, latest.function, latest.error]);
  const report = (status, errorType) => ({
    type: 'platform.report',
    record: { requestId: randomUUID(), status, errorType },
  });

  test("finds a payment's lines", async () => {
    const { id } = (await service.api.pay()).json;
    await expect.poll(() => service.api.output).toContain(id);
    expect((await ops('logs', id)).json.data).toMatchObject([{ count: 1, latest: { function: 'createPayment' } }]);
  });

  test('shows a function that timed out, ran out of memory or threw, though it wrote no line itself', async () => {
    aws.lambdaLog = {
      createPayment: [report('timeout'), report('timeout'), report('success')],
      readRecords: [{ level: 'ERROR', message: { errorType: 'Error', errorMessage: 'SHARDS is not set.' } }],
      reconcile: [report('error', 'Runtime.OutOfMemory')],
    };
    expect(await errors()).toEqual([
      [2, 'createPayment', 'timeout (platform.report)'],
      [1, 'readRecords', 'SHARDS is not set.'],
      [1, 'reconcile', 'error Runtime.OutOfMemory (platform.report)'],
    ]);
  });

  test("shows that in Lambda's text format too", async () => {
    const line = (end) => `REPORT RequestId: ${randomUUID()}\tDuration: 20000.00 ms\t${end}\n`;
    aws.logFormat = 'Text';
    aws.lambdaLog = { reconcile: [line('Status: error\tError Type: Runtime.OutOfMemory'), line('')] };
    expect(await errors()).toEqual([[1, 'reconcile', 'error Error Type: Runtime.OutOfMemory']]);
  });
});
