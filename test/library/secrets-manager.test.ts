import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { SignatureV4 } from '@smithy/signature-v4';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { readSecret } from '../../lib/api/runtime/secrets-manager.js';
import { listen } from '../../lib/shared/listen.js';

let requests, replies;

beforeEach(async () => {
  [requests, replies] = [[], []];
  const server = createServer(async (request, response) => {
    requests.push({ method: request.method, path: request.url, headers: request.headers, body: await text(request) });
    const [status, body] = replies.shift() ?? [200, { SecretString: 'sk_test_dummy' }];
    if (status) response.writeHead(status).end(JSON.stringify(body));
    else response.destroy();
  });
  onTestFinished(() => server.close().closeAllConnections());
  const environment = {
    AWS_ENDPOINT_URL: `http://127.0.0.1:${await listen(server)}`,
    AWS_REGION: 'eu-west-1',
    AWS_ACCESS_KEY_ID: 'dummy',
    AWS_SECRET_ACCESS_KEY: 'dummy',
    AWS_SESSION_TOKEN: 'session',
    AWS_PROFILE: undefined,
    AWS_ENDPOINT_URL_SECRETS_MANAGER: undefined,
  };
  for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
});
afterEach(() => vi.unstubAllEnvs());

test("its request is the SDK's, and the SDK's signer gives it the same signature", async () => {
  const client = new SecretsManagerClient();
  await client.send(new GetSecretValueCommand({ SecretId: 'shop/clé' }));
  expect(await readSecret('shop/clé')).toBe('sk_test_dummy');
  const [sdks, ours] = requests;
  const essentialsOf = ({ method, path, body, headers }) => [
    [method, path, body],
    ['x-amz-target', 'content-type', 'x-amz-security-token'].map((name) => headers[name]),
  ];
  expect(essentialsOf(ours)).toEqual(essentialsOf(sdks));

  const names = /SignedHeaders=([^,]+)/.exec(ours.headers.authorization)[1].split(';');
  const headers = Object.fromEntries(names.map((name) => [name, ours.headers[name]]));
  const signingDate = new Date(headers['x-amz-date'].replace(/(....)(..)(..T..)(..)/, '$1-$2-$3:$4:'));
  const signer = new SignatureV4({ ...client.config, service: 'secretsmanager', applyChecksum: false });
  const signed = await signer.sign({ ...ours, headers, query: {} }, { signingDate });
  expect(ours.headers.authorization).toBe(signed.headers.authorization);
});

test('a secret that does not exist is nothing', async () => {
  replies.push([400, { __type: 'ResourceNotFoundException' }]);
  expect([await readSecret('id'), requests.length]).toEqual([undefined, 1]);
});

test('it asks once more after a failure, and then names the error', async () => {
  replies.push([]);
  expect(await readSecret('id')).toBe('sk_test_dummy');
  replies.push([], [400, { __type: 'AccessDeniedException' }]);
  await expect(readSecret('id')).rejects.toThrow('400 AccessDeniedException');
});
