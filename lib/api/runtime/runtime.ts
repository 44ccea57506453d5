import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import type { Context } from 'aws-lambda';
import {
  Deployment,
  PaymentsTable,
  type Provider,
  type ProviderSource,
  References,
  type Services,
} from '../../payments/index.js';
import { Database } from '../../shared/database.js';
import { Deadline } from '../../shared/deadline.js';
import { createDynamoDBClient } from '../../shared/dynamodb-client.js';
import { lazyProvider } from './lazy-provider.js';
import { LogLine } from './log.js';
import { fromEnvironment, type Settings } from './settings.js';
import type { StripeAccess } from './stripe-access.js';

/** Kept back from the payment code, to commit, or else to release the key and respond with a 503. */
const COMMIT_RESERVE_MS = 1000;

/** What a function keeps between invocations. */
export interface Runtime {
  readonly settings: Settings;
  readonly client: Pick<DynamoDBClient, 'send'>;
  readonly table: PaymentsTable;
  readonly deployment: Deployment;
  readonly provider: ProviderSource;
  readonly writeLog: (line: string) => void;
}

export const runtimeFromEnvironment = (access?: StripeAccess): Runtime =>
  createRuntime(fromEnvironment(process.env), createDynamoDBClient(), access);

export function createRuntime(settings: Settings, client: Runtime['client'], access?: StripeAccess): Runtime {
  const database = new Database(client);
  const table = new PaymentsTable(database, settings.paymentsTable, settings.mode, settings.shards);
  return {
    settings,
    client,
    table,
    deployment: new Deployment(table, settings.deploymentId),
    provider: lazyProvider(settings, database, access),
    // Lambda puts a prefix before `console.log`'s lines, and embedded metrics must be bare JSON.
    writeLog: (line) => process.stdout.write(`${line}\n`),
  };
}

export function servicesFor(runtime: Runtime, invocation: Partial<Context> = {}): Services {
  const { table, deployment } = runtime;
  const deadline = Deadline.of(invocation).minus(COMMIT_RESERVE_MS);
  let provider: Promise<Provider> | undefined;
  return {
    deployment,
    table,
    references: new References(table, deadline),
    deadline,
    provider: () => (provider ??= runtime.provider.connect(deadline)),
    onDuplicate({ id, providerId }, duplicateProviderId) {
      const error = `${duplicateProviderId} moved money after ${id} (${providerId ?? 'unknown to the provider'}) was settled.`;
      new LogLine(runtime, invocation.functionName ?? '', invocation.awsRequestId ?? '')
        .add({ level: 'error', error, id, providerId: providerId ?? undefined, duplicateProviderId })
        .measure('DuplicateCharges')
        .write();
    },
  };
}
