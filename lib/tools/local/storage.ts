import { randomUUID } from 'node:crypto';
import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { TABLES, type TableId } from '../../api/contract/definition.js';
import type { Settings } from '../../api/index.js';
import { Database } from '../../shared/database.js';
import { Deadline } from '../../shared/deadline.js';
import { UserError } from '../../shared/user-error.js';
import * as local from '../../testing/internal.js';
import { startCommitBarrier } from './commit-barrier.js';
import { type LocalConfig, readLocalConfig } from './config.js';
import { findRunningDatabase, openDataFolder, publishEndpoint } from './data-folder.js';

/** Part of the data folder's format. */
export const localTableName = (id: TableId): string => `idempotent-payments-${id}`;

const TABLE_NAMES = {
  keysTable: localTableName('keys'),
  paymentsTable: localTableName('payments'),
  sandboxTable: localTableName('sandbox'),
};
const DEPLOYMENT_KEY = { pk: 'local', sk: 'deployment' };

export interface Storage {
  readonly connection: local.Connection;
  readonly client: DynamoDBClient;
  /** What the stack would tell the functions. */
  readonly settings: Settings;
  readonly embedded?: local.DynamoDBLocal;
}

/** The DynamoDB that the configuration names, or else an embedded one, with the service's tables in it. */
export async function openStorage(config: LocalConfig): Promise<Storage> {
  const { dynamoDBUrl, dataFolder, tenant } = config;
  const { connection, embedded } = dynamoDBUrl ? { connection: usersConnection(dynamoDBUrl) } : await embed(dataFolder);
  const endpoint = connection.AWS_ENDPOINT_URL_DYNAMODB;
  const client = local.clientFor(connection);
  try {
    const ids = Object.keys(TABLES) as TableId[];
    await Promise.all(ids.map((id) => local.ensureTable(client, localTableName(id), TABLES[id])));
    const { deploymentId, tenantRule } = await ensureDeployment(client, tenant);
    // Under another rule every caller is a new tenant, whose old keys and references would charge again.
    if (embedded && tenantRule !== tenant) {
      const setting = tenantRule ? `PAYMENTS_TENANT=${tenantRule}` : 'PAYMENTS_TENANT unset';
      throw new UserError(`${dataFolder} was made with ${setting}. Start that way, or set DATA_DIR to another folder.`);
    }
    if (embedded) await publishEndpoint(dataFolder, endpoint, config.mode);
    return { connection, client, embedded, settings: settingsOf(config, deploymentId) };
  } catch (error) {
    await embedded?.stop();
    if (error instanceof UserError) throw error;
    const remedy = dynamoDBUrl ? 'Start it, or unset AWS_ENDPOINT_URL_DYNAMODB.' : `Check ${dataFolder}.`;
    throw new UserError(`The tables could not be made at ${endpoint} (${error}). ${remedy}`);
  }
}

async function embed(dataFolder: string) {
  const accessKeyId = await openDataFolder(dataFolder);
  const embedded = await local.startDynamoDBLocal(dataFolder);
  const connection = local.connectionEnvironment(await startCommitBarrier(embedded.endpoint), accessKeyId);
  return { embedded, connection };
}

/** The storage of the runner that is running with this environment. Starts and creates nothing. */
export async function connectToRunner(environment: NodeJS.ProcessEnv): Promise<Storage> {
  const config = readLocalConfig(environment);
  const { dynamoDBUrl, dataFolder, mode } = config;
  const connection = dynamoDBUrl ? usersConnection(dynamoDBUrl) : await findRunningDatabase(dataFolder, mode);
  const endpoint = connection.AWS_ENDPOINT_URL_DYNAMODB;
  const client = local.clientFor(connection);
  const item = await new Database(client)
    .get(TABLE_NAMES.paymentsTable, DEPLOYMENT_KEY, Deadline.of())
    .catch((error) => {
      throw new UserError(`The runner's tables cannot be read at ${endpoint} (${error}).`);
    });
  if (!item) throw new UserError(`No runner has used ${endpoint} yet. Start one.`);
  return { connection, client, settings: settingsOf(config, item.deploymentId) };
}

function settingsOf(config: LocalConfig, deploymentId: string): Settings {
  const { mode, ttlSeconds, tenant, secretKey, webhookSecret, stripeApiUrl } = config;
  return { mode, ttlSeconds, tenant, secretKey, webhookSecret, stripeApiUrl, deploymentId, shards: 1, ...TABLE_NAMES };
}

// With the user's own credentials and Region, if any, their other tools see the same tables.
function usersConnection(endpoint: string): local.Connection {
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_REGION, AWS_DEFAULT_REGION } = process.env;
  const defaults = local.connectionEnvironment(endpoint, AWS_ACCESS_KEY_ID || 'local');
  return {
    ...defaults,
    AWS_REGION: AWS_REGION || AWS_DEFAULT_REGION || defaults.AWS_REGION,
    AWS_SECRET_ACCESS_KEY: AWS_SECRET_ACCESS_KEY || defaults.AWS_SECRET_ACCESS_KEY,
    ...(AWS_SESSION_TOKEN && { AWS_SESSION_TOKEN }),
  };
}

/** Kept with the payments: runners that share tables are one deployment, and two laptops on one Stripe key are two. */
async function ensureDeployment(client: DynamoDBClient, tenantRule: string | undefined) {
  const Item = { ...DEPLOYMENT_KEY, format: 1, deploymentId: `local-${randomUUID()}`, tenantRule };
  const Put = { TableName: TABLE_NAMES.paymentsTable, Item, ConditionExpression: 'attribute_not_exists(pk)' };
  return (await new Database(client).write([{ Put }], Deadline.of()))?.item ?? Item;
}
