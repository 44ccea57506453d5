import { TABLES } from '../../lib/api/contract/definition.js';
import { toEnvironment } from '../../lib/api/runtime/settings.js';
import { clientFor, connectionEnvironment, randomAccessKeyId } from '../../lib/testing/dynamodb-local/connection.js';
import { startDynamoDBLocal } from '../../lib/testing/dynamodb-local/dynamodb-local.js';
import { ensureTable } from '../../lib/testing/dynamodb-local/tables.js';
import { startStripeServer } from '../support/stripe-server.js';
import { createCertificate, forwardingTo, startRemote } from '../support/tls.js';

export const WEBHOOK_SECRET = 'whsec_dummy';

export const DELAYS = {
  dynamoDB: { connectMs: 0, replyMs: 5 },
  secretsManager: { connectMs: 0, replyMs: 30 },
  stripe: { connectMs: 60, replyMs: 20 },
};

const SETTINGS = {
  mode: 'test',
  deploymentId: '3f9a1c52-7b0e-4d86-a1f4-c25e8b6d9073',
  keysTable: 'keys',
  paymentsTable: 'payments',
  ttlSeconds: 86400,
  shards: 1,
  secretKeyId: 'secretKey',
  webhookSecretId: 'webhookSecret',
};

// On Lambda the credentials are a role's session, and every request carries a trace id.
const LAMBDA = {
  AWS_SESSION_TOKEN: 't'.repeat(900),
  AWS_LAMBDA_FUNCTION_NAME: 'bench',
  _X_AMZN_TRACE_ID: 'Root=1-0-0',
};

export const awsResponse = (body) => ({
  status: 200,
  headers: { 'content-type': 'application/x-amz-json-1.0' },
  body: JSON.stringify(body),
});

/** What all parts share. One DynamoDB Local serves them all, because it is slow until Java has compiled it. */
export async function startShared() {
  const endpoint = process.env.TEST_DYNAMODB_URL;
  return {
    dynamoDBLocal: endpoint ? { endpoint, stop() {} } : await startDynamoDBLocal(),
    certificate: createCertificate(),
  };
}

/** An empty database, an empty Stripe account and the secrets, each behind TLS and outside the measured process. */
export async function startBackend({ dynamoDBLocal, certificate }) {
  const stripeServer = await startStripeServer();
  const connection = connectionEnvironment(dynamoDBLocal.endpoint, randomAccessKeyId());
  const client = clientFor(connection);
  const tables = { ...TABLES, 'peer-keys': { partitionKey: 'id' }, orders: { partitionKey: 'pk' } };
  await Promise.all(Object.entries(tables).map(([name, shape]) => ensureTable(client, name, shape)));

  const secrets = { secretKey: stripeServer.model.secretKey, webhookSecret: WEBHOOK_SECRET };
  const readSecret = (_request, body) => awsResponse({ SecretString: secrets[JSON.parse(body).SecretId] });
  const remotes = {
    dynamoDB: await startRemote(certificate, forwardingTo(dynamoDBLocal.endpoint)),
    secretsManager: await startRemote(certificate, readSecret),
    stripe: await startRemote(certificate, forwardingTo(stripeServer.url)),
  };
  const each = (change) => Object.entries(remotes).map(([name, remote]) => change(remote, name));
  return {
    client,
    certificate,
    remotes,
    settings: SETTINGS,
    ledger: stripeServer.model,
    environment: {
      ...connection,
      ...LAMBDA,
      ...toEnvironment({ ...SETTINGS, stripeApiUrl: remotes.stripe.url }),
      AWS_ENDPOINT_URL_DYNAMODB: remotes.dynamoDB.url,
      AWS_ENDPOINT_URL_SECRETS_MANAGER: remotes.secretsManager.url,
      NODE_EXTRA_CA_CERTS: certificate.path,
    },
    /** Runs `work` with the network's delays. Without them, the same TLS calls return as soon as they can. */
    async withDelays(work) {
      each((remote, name) => Object.assign(remote, DELAYS[name]));
      return work().finally(() => each((remote) => Object.assign(remote, { connectMs: 0, replyMs: 0 })));
    },
    /** The calls that each remote received during `work`. */
    async callsDuring(work) {
      const calls = Object.fromEntries(each((remote, name) => [name, Object.assign(remote, { calls: [] }).calls]));
      await work();
      each((remote) => Object.assign(remote, { calls: undefined }));
      return calls;
    },
    stop() {
      each((remote) => remote.stop());
      stripeServer.stop();
    },
  };
}
