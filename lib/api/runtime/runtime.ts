import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { Deployment, PaymentsTable, type ProviderSource } from '../../payments/index.js';
import { Database } from '../../shared/database.js';
import { createDynamoDBClient } from '../../shared/dynamodb-client.js';
import { lazyProvider } from './lazy-provider.js';
import { fromEnvironment, type Settings } from './settings.js';
import type { StripeAccess } from './stripe-access.js';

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
