import { createHash, randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, expect, inject } from 'vitest';
import { functionOf } from '../../lib/api/contract/definition.js';
import { listen } from '../../lib/shared/listen.js';
import { functionIn, resourcesOf } from '../support/policy.js';
import { PAYMENTS } from './format-1-shop.js';

export const STACK = 'IdempotentPayments-live';

// Nothing listens here, so a client that called the queue's own host would fail.
export const QUEUE_HOST = 'http://127.0.0.1:1';

export const failure = (type, message = type) => Object.assign(new Error(message), { type });

/**
 * For the enclosing suite: the service's tables as a deployed stack. One loopback server stands in for every AWS service
 * but DynamoDB, and serves the resources of the synthesized template. Each call is held to the operator's policy.
 * `aws.overrides` serves the gateway, and actions that need more than that policy.
 */
export function useAws(service, template = inject('templates').stripe) {
  const idOf = (type, name = '') => resourcesOf(template, type).find(([id]) => id.includes(name))[0];
  const actions = new Set();
  const aws = {};
  let server;

  function reset() {
    Object.assign(aws, { published: [], queue: [], accessLog: [], pipeState: 'RUNNING', hasStreamExpired: false });
    Object.assign(aws, { busError: undefined, secretKey: undefined, otherResources: [], overrides: {} });
    Object.assign(aws, { lambdaLog: {}, logFormat: 'JSON', variables: {} });
  }

  const handlers = {
    'cloudformation:ListStackResources'({ StackName }) {
      if (StackName !== STACK) throw failure('ValidationError', `Stack with id ${StackName} does not exist`);
      const members = [...Object.keys(template.Resources), ...aws.otherResources].map((id) => {
        const physicalId = id === idOf('AWS::SQS::Queue') ? `${QUEUE_HOST}/${id}` : id;
        return `<member><LogicalResourceId>${id}</LogicalResourceId><PhysicalResourceId>${physicalId}</PhysicalResourceId></member>`;
      });
      return `<R><ListStackResourcesResult><StackResourceSummaries>${members.join('')}</StackResourceSummaries></ListStackResourcesResult></R>`;
    },
    async 'lambda:GetFunctionConfiguration'({ name }) {
      const { deploymentId } = (await service.database.items(PAYMENTS)).find(({ pk }) => pk === 'local');
      const local = {
        DEPLOYMENT_ID: deploymentId,
        PAYMENTS_TABLE_NAME: PAYMENTS,
        IDEMPOTENCY_TABLE_NAME: 'idempotent-payments-keys',
        SANDBOX_TABLE_NAME: 'idempotent-payments-sandbox',
        STRIPE_API_URL: service.stripeFaults.endpoint,
      };
      const Variables = { ...template.Resources[name].Properties.Environment.Variables, ...local, ...aws.variables };
      return { Environment: { Variables }, LoggingConfig: { LogFormat: aws.logFormat } };
    },
    'secretsmanager:GetSecretValue'({ SecretId }) {
      expect(SecretId).toBe(functionIn(template, 'reconcile').Environment.Variables.STRIPE_SECRET_KEY_ID);
      return { SecretString: aws.secretKey ?? service.ledger.secretKey };
    },
    'logs:FilterLogEvents'({ logGroupName, filterPattern }) {
      const isOf = (name) => logGroupName === idOf('AWS::Logs::LogGroup', `${name}Logs`);
      const lines = [
        ...service.api.logs().filter((line) => line.function && isOf(functionOf(line.function))),
        ...Object.entries({ ...aws.lambdaLog, Access: aws.accessLog }).flatMap(([name, all]) =>
          isOf(name) ? all : [],
        ),
      ];
      const events = lines.filter(matcherOf(filterPattern)).map((line) => (line.trim ? line : JSON.stringify(line)));
      return { events: events.map((message) => ({ message, timestamp: Date.now() })) };
    },
    'pipes:DescribePipe'({ name }) {
      expect(name).toBe(idOf('AWS::Pipes::Pipe'));
      return { CurrentState: aws.pipeState, StateReason: 'The reason.', Target: 'arn:bus' };
    },
    'pipes:StartPipe'() {
      aws.pipeState = 'RUNNING';
    },
    'sqs:GetQueueAttributes': () => ({ Attributes: { ApproximateNumberOfMessages: String(aws.queue.length) } }),
    'sqs:ReceiveMessage'({ MaxNumberOfMessages }) {
      const visible = aws.queue.filter(({ ReceiptHandle }) => !ReceiptHandle).slice(0, MaxNumberOfMessages);
      for (const message of visible) {
        const MD5OfBody = createHash('md5').update(message.Body).digest('hex');
        Object.assign(message, {
          ReceiptHandle: randomUUID(),
          MessageId: message.MessageId ?? randomUUID(),
          MD5OfBody,
        });
      }
      return { Messages: visible };
    },
    'sqs:DeleteMessage'({ ReceiptHandle }) {
      aws.queue = aws.queue.filter((message) => message.ReceiptHandle !== ReceiptHandle);
    },
    'events:PutEvents'({ Entries }) {
      expect(Entries.length).toBeLessThanOrEqual(10);
      if (aws.busError) return { FailedEntryCount: 1, Entries: [{ ErrorCode: aws.busError }] };
      for (const { Detail, ...envelope } of Entries) {
        expect(envelope).toEqual({
          EventBusName: 'arn:bus',
          Source: 'idempotent-payments',
          DetailType: 'State change',
        });
        aws.published.push(JSON.parse(Detail));
      }
      return { FailedEntryCount: 0, Entries: Entries.map(() => ({ EventId: randomUUID() })) };
    },
    'dynamodb:GetShardIterator'() {
      throw failure('TrimmedDataAccessException');
    },
  };

  async function respond(request, response) {
    if (!/aws4_request/.test(request.headers.authorization) || /execute-api/.test(request.headers.authorization)) {
      return aws.overrides.gateway(request, response);
    }
    const { action, input } = callOf(request, await text(request));
    if (!aws.overrides[action]) actions.add(action);
    try {
      const output = (await (aws.overrides[action] ?? handlers[action])(input)) ?? {};
      response.end(typeof output === 'string' ? output : JSON.stringify(output));
    } catch ({ type = 'MockError', message }) {
      const xml = `<ErrorResponse><Error><Code>${type}</Code><Message>${message}</Message></Error></ErrorResponse>`;
      response.writeHead(400).end(input.Action ? xml : JSON.stringify({ __type: type, message }));
    }
  }

  /** The environment of an operator's shell, in which no client can reach anything but these servers. */
  aws.environment = () => ({
    ...service.database.environment,
    AWS_ENDPOINT_URL: aws.url,
    AWS_ENDPOINT_URL_DYNAMODB_STREAMS: aws.hasStreamExpired ? aws.url : service.storeFaults.endpoint,
  });

  beforeAll(async () => {
    reset();
    server = createServer(respond);
    aws.url = `http://127.0.0.1:${await listen(server)}`;
  });
  afterEach(() => {
    const [[, policy]] = resourcesOf(template, 'AWS::IAM::ManagedPolicy');
    const allowed = policy.Properties.PolicyDocument.Statement.flatMap(({ Action }) => Action);
    reset();
    expect(allowed).toEqual(expect.arrayContaining([...actions]));
  });
  afterAll(() => server.close().closeAllConnections());
  return aws;
}

/** The IAM action and the input of a request in any of AWS's three protocols. */
function callOf({ headers, url }, body) {
  const service = /\/(\w+)\/aws4_request/.exec(headers.authorization)[1];
  const [, , , name, verb] = url.split('/');
  if (service === 'lambda') return { action: 'lambda:GetFunctionConfiguration', input: { name } };
  if (service === 'pipes')
    return { action: verb === 'start' ? 'pipes:StartPipe' : 'pipes:DescribePipe', input: { name } };
  const target = headers['x-amz-target'];
  const input = target ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
  return { action: `${service}:${target?.split('.')[1] ?? input.Action}`, input };
}

/** Two parts of CloudWatch's filter syntax: `{ $.a.b = "text*" || $.c > 0 }` and `?"text" ?"other"`. Others throw. */
function matcherOf(pattern) {
  if (/^(\?"[^"]+" ?)+$/.test(pattern)) {
    return (line) =>
      pattern.match(/(?<=\?")[^"]+/g).some((term) => (line.trim ? line : JSON.stringify(line)).includes(term));
  }
  const terms = /^\{ (.+) \}$/
    .exec(pattern)[1]
    .split(' || ')
    .map((term) => /^\$\.([\w.]+) (?:> (\d+)|= "([\w*-]+)")$/.exec(term));
  return (line) =>
    terms.some(([, path, above, wanted]) => {
      const value = path.split('.').reduce((owner, name) => owner?.[name], line);
      return above
        ? value > Number(above)
        : typeof value === 'string' && RegExp(`^${wanted.replace('*', '.*')}$`).test(value);
    });
}

/** What the pipe puts in its queue when it gives up on these records of the stream. */
export function deadLetterFor(records) {
  const [{ StreamArn: streamArn, ShardId: shardId, SequenceNumber: startSequenceNumber }] = records;
  const arrival = new Date().toISOString();
  const DDBStreamBatchInfo = {
    ...{ streamArn, shardId, startSequenceNumber, endSequenceNumber: records.at(-1).SequenceNumber },
    ...{ approximateArrivalOfFirstRecord: arrival, approximateArrivalOfLastRecord: arrival, batchSize: records.length },
  };
  return {
    Body: JSON.stringify({ context: { condition: 'RetryAttemptsExhausted' }, version: '1.0', DDBStreamBatchInfo }),
  };
}
