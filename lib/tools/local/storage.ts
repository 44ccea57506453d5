import { randomUUID } from 'node:crypto';
import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DynamoDBDocumentClient, GetCommand } from '@aws-sdk/lib-dynamodb';
import { TABLES, type TableId } from '../../api/contract/definition.js';
import { Database } from '../../shared/database.js';
import { Deadline } from '../../shared/deadline.js';
import { UserError } from '../../shared/user-error.js';
import {
  type Connection,
  clientFor,
  connectionEnvironment,
  type DynamoDBLocal,
  ensureTable,
  startDynamoDBLocal,
} from '../../testing/internal.js';
import { startCommitBarrier } from './commit-barrier.js';
import type { LocalConfig } from './config.js';
import { findRunningDatabase, openDataFolder, publishEndpoint } from './data-folder.js';

/** Part of the data folder's format. */
export const localTableName = (id: TableId): string => `idempotent-payments-${id}`;

const DEPLOYMENT_ITEM = { TableName: localTableName('payments'), Key: { pk: 'local', sk: 'deployment' } };

interface LocalDeployment {
  readonly deploymentId: string;
  readonly tenantRule?: string;
}

export interface Storage {
  readonly connection: Connection;
  readonly client: DynamoDBClient;
  readonly deploymentId: string;
  readonly embedded: DynamoDBLocal | undefined;
}

/** The DynamoDB that the configuration names, or else an embedded one, with the service's tables in it. */
export async function openStorage(config: LocalConfig): Promise<Storage> {
  const { dynamoDBUrl, dataFolder } = config;
  let embedded: DynamoDBLocal | undefined;
  let connection: Connection;
  if (dynamoDBUrl) {
    connection = usersConnection(dynamoDBUrl);
  } else {
    const accessKeyId = await openDataFolder(dataFolder);
    embedded = await startDynamoDBLocal(dataFolder);
    connection = connectionEnvironment(await startCommitBarrier(embedded.endpoint), accessKeyId);
  }

  const client = clientFor(connection);
  try {
    const ids = Object.keys(TABLES) as TableId[];
    await Promise.all(ids.map((id) => ensureTable(client, localTableName(id), TABLES[id])));
    const deployment = await ensureDeployment(client, config.tenant);
    if (embedded) {
      checkTenantRule(deployment, config);
      await publishEndpoint(dataFolder, connection.AWS_ENDPOINT_URL_DYNAMODB, config.mode);
    }
    return { connection, client, embedded, deploymentId: deployment.deploymentId };
  } catch (error) {
    await embedded?.stop();
    if (error instanceof UserError) throw error;
    const remedy = dynamoDBUrl ? 'Start it, or unset AWS_ENDPOINT_URL_DYNAMODB.' : `Check ${dataFolder}.`;
    throw new UserError(
      `The tables could not be made at ${connection.AWS_ENDPOINT_URL_DYNAMODB} (${error}). ${remedy}`,
    );
  }
}

/** The storage that a runner has opened with this configuration. Creates nothing. */
export async function findStorage(config: LocalConfig): Promise<Pick<Storage, 'connection' | 'deploymentId'>> {
  const connection = config.dynamoDBUrl
    ? usersConnection(config.dynamoDBUrl)
    : await findRunningDatabase(config.dataFolder, config.mode);
  const command = new GetCommand({ ...DEPLOYMENT_ITEM, ConsistentRead: true });
  const { Item } = await DynamoDBDocumentClient.from(clientFor(connection))
    .send(command)
    .catch((error) => {
      throw new UserError(`The runner's tables cannot be read at ${connection.AWS_ENDPOINT_URL_DYNAMODB} (${error}).`);
    });
  if (!Item) throw new UserError(`No runner has used ${connection.AWS_ENDPOINT_URL_DYNAMODB} yet. Start one.`);
  return { connection, deploymentId: Item.deploymentId };
}

// With the user's own credentials and Region, if any, their other tools see the same tables.
function usersConnection(endpoint: string): Connection {
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_REGION, AWS_DEFAULT_REGION } = process.env;
  const defaults = connectionEnvironment(endpoint, AWS_ACCESS_KEY_ID || 'local');
  return {
    ...defaults,
    AWS_REGION: AWS_REGION || AWS_DEFAULT_REGION || defaults.AWS_REGION,
    AWS_SECRET_ACCESS_KEY: AWS_SECRET_ACCESS_KEY || defaults.AWS_SECRET_ACCESS_KEY,
    ...(AWS_SESSION_TOKEN && { AWS_SESSION_TOKEN }),
  };
}

/** Kept with the payments: runners that share tables are one deployment, and two laptops on one Stripe key are two. */
async function ensureDeployment(client: DynamoDBClient, tenant: string | undefined): Promise<LocalDeployment> {
  const { TableName, Key } = DEPLOYMENT_ITEM;
  const created = { deploymentId: `local-${randomUUID()}`, ...(tenant && { tenantRule: tenant }) };
  const put = { TableName, Item: { ...Key, format: 1, ...created }, ConditionExpression: 'attribute_not_exists(pk)' };
  const existing = (await new Database(client).write([{ Put: put }], Deadline.of()))?.item;
  return existing ? { deploymentId: existing.deploymentId, tenantRule: existing.tenantRule } : created;
}

/** Under another rule every caller is a new tenant, whose old keys and references would charge again. */
function checkTenantRule({ tenantRule }: LocalDeployment, { tenant, dataFolder }: LocalConfig): void {
  if (tenantRule === tenant) return;
  const setting = tenantRule ? `PAYMENTS_TENANT=${tenantRule}` : 'PAYMENTS_TENANT unset';
  throw new UserError(
    `The data in ${dataFolder} was made with ${setting}. Start that way, or set DATA_DIR to another folder.`,
  );
}
