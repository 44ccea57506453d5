import { createHash, randomUUID } from 'node:crypto';
import { request as send } from 'node:http';
import { text } from 'node:stream/consumers';
import { beforeEach, describe, expect, inject, test } from 'vitest';
import { cli } from '../caller/run-cli.js';
import { failure, QUEUE_HOST, STACK, useAws } from '../operator/aws.js';
import { eventsOf } from '../operator/stream.js';
import { useService } from '../support/service.js';

/** The local runner behind a gateway that wants a signature, with a bus and metrics that follow what it writes. */
function useStack(provider) {
  const service = useService({ provider });
  const aws = useAws(service, inject('templates')[provider]);
  const stack = { service, aws };

  async function gateway(request, response) {
    const { authorization, ...headers } = request.headersDistinct;
    const call = { method: request.method, path: request.url, headers, body: await text(request) };
    call.isAllowed = Boolean(authorization) || call.path === '/webhooks/stripe';
    stack.calls.push(call);
    const refusal = stack.tamper(call) ?? (call.isAllowed ? undefined : 403);
    if (refusal) return response.writeHead(refusal).end('{"message":"Refused"}');
    const options = { ...call, headers: { ...headers, host: '127.0.0.1' } };
    send(service.api.url, options, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))).end(
      call.body,
    );
  }

  async function receiveEvents({ QueueUrl }) {
    const { rule, queue, target } = stack.made;
    const [{ Resource, Condition }] = JSON.parse(queue.Attributes.Policy).Statement;
    const arn = `arn:aws:sqs:us-east-1:111111111111:${queue.QueueName}`;
    expect([target.Arn, Resource, Condition.ArnEquals['aws:SourceArn']]).toEqual([arn, arn, rule.arn]);
    expect([QueueUrl, rule.EventBusName]).toEqual([`${QUEUE_HOST}/${queue.QueueName}`, 'arn:bus']);
    expect(JSON.parse(rule.EventPattern)).toEqual({ source: ['idempotent-payments'], 'detail-type': ['State change'] });
    const bodies = stack.deliver(await eventsOf(service)).map((detail) => JSON.stringify({ detail }));
    return { Messages: bodies.map((Body) => ({ Body, MD5OfBody: createHash('md5').update(Body).digest('hex') })) };
  }

  function readMetric({ Namespace, MetricName, Dimensions: [{ Name, Value }], StartTime, EndTime }) {
    const counts = ({ _aws: { Timestamp, CloudWatchMetrics: [directive] = [] } = {}, ...line }) =>
      directive?.Namespace === Namespace &&
      directive.Metrics.some((metric) => metric.Name === MetricName) &&
      line[Name] === Value &&
      Timestamp >= 1000 * StartTime &&
      Timestamp < 1000 * EndTime;
    return {
      Datapoints: service.api
        .logs()
        .filter(counts)
        .map((line) => ({ Sum: line[MetricName] })),
    };
  }

  beforeEach(() => {
    const made = {};
    Object.assign(stack, { made, calls: [], tamper() {}, deliver: (events) => events });
    aws.overrides = {
      gateway,
      'events:PutRule'(rule) {
        made.rule = { ...rule, arn: `arn:aws:events:us-east-1:111111111111:rule/bus/${rule.Name}` };
        return { RuleArn: made.rule.arn };
      },
      'sqs:CreateQueue'(queue) {
        made.queue = queue;
        return { QueueUrl: `${QUEUE_HOST}/${queue.QueueName}` };
      },
      'events:PutTargets': ({ Targets: [target] }) => {
        made.target = target;
      },
      'events:RemoveTargets': () => {
        delete made.target;
      },
      'events:DeleteRule': () => {
        if (!made.target) delete made.rule;
      },
      'sqs:DeleteQueue': () => {
        delete made.queue;
      },
      'sqs:ReceiveMessage': receiveEvents,
      'monitoring:GetMetricStatistics': readMetric,
    };
  });

  stack.check = (...options) => cli(['check', '--stack', STACK, ...options], aws.environment());
  /** What each failed rule saw. */
  stack.failures = async () => {
    const { code, json } = await stack.check('--json', '--wait', '0');
    expect([code, json.stopped, stack.made]).toEqual([1, undefined, {}]);
    return Object.fromEntries(
      json.findings.filter(({ result }) => result === 'FAIL').map(({ rule, saw }) => [rule, saw]),
    );
  };
  return stack;
}

describe.each(['sandbox', 'stripe'])('check --stack, with the %s provider', (provider) => {
  const stack = useStack(provider);

  test('passes, with charges counted, and leaves no rule or queue', async () => {
    const { code, stdout } = await stack.check();
    expect(code, stdout).toBe(0);
    expect(stdout).toMatch(/pass +Duplicates at once take effect once +the count rose by 1/);
    expect(stdout.split('On AWS')[1].match(/pass/g)).toHaveLength(9);
    expect(stack.made).toEqual({});
  });
});

describe('check --stack on a stack with a fault', () => {
  const stack = useStack('stripe');
  const { aws, service } = stack;

  test('sends nothing to a live stack', async () => {
    aws.variables = { PAYMENTS_MODE: 'live' };
    expect(await stack.check()).toMatchObject({ code: 1, stderr: expect.stringContaining('This stack is live') });
    expect((await stack.check('--live')).code).toBe(2);
    expect([stack.calls, service.stripeFaults.calls, stack.made]).toEqual([[], [], {}]);
  });

  test('fails each check for its own fault', async () => {
    stack.tamper = (call) => {
      const keys = call.headers['idempotency-key'] ?? [];
      call.isAllowed = true;
      if (keys.length > 1) keys.pop();
      if (call.method === 'POST' && call.path.endsWith('/refunds')) keys[0] = randomUUID();
      if (/capture|cancel|redact|webhooks/.test(call.path)) return 404;
    };
    stack.deliver = () => [];
    aws.overrides['monitoring:GetMetricStatistics'] = () => ({ Datapoints: [] });
    expect(await stack.failures()).toEqual({
      'A caller without credentials is refused': '200',
      'Two key headers get 400': '201',
      'A capture works': expect.stringContaining('404'),
      'A cancel works': expect.stringContaining('404'),
      'A refund that is sent twice is made once': '100 of 50 refunded',
      'Reads, lists and redaction work': expect.stringContaining('404'),
      'The webhook refuses an unsigned call': expect.stringContaining('404'),
      'An event reaches a consumer': 'nothing in 0 s',
      'A metric reaches CloudWatch': 'nothing in 0 s',
    });
  });

  test('sees duplicates that charge twice, and an event that the pipe has mangled', async () => {
    stack.tamper = (call) => {
      if (stack.calls.length === 8) call.headers['idempotency-key'] = [randomUUID()];
    };
    stack.deliver = (events) => events.map((event) => ({ ...event, amount: '' }));
    expect(await stack.failures()).toMatchObject({
      'Duplicates at once take effect once': 'the count rose by 2, not 1',
      'An event reaches a consumer': expect.stringContaining('wrong values'),
    });
  });

  test('names a right that the operator lacks, and removes the rule that it had made', async () => {
    aws.overrides['sqs:CreateQueue'] = () => Promise.reject(failure('AccessDenied', 'No sqs:CreateQueue'));
    expect(await stack.failures()).toMatchObject({ 'An event reaches a consumer': 'No sqs:CreateQueue' });
  });

  test('removes the rule and the queue on Ctrl-C', async () => {
    const run = stack.check();
    stack.deliver = () => {
      stack.deliver = () => [];
      run.child.kill('SIGINT');
      return [];
    };
    expect([(await run).code, stack.made]).toEqual([130, {}]);
  });
});
