import type { IncomingMessage, RequestOptions } from 'node:http';
import { partition } from '@aws-sdk/core/client';
import aws4 from 'aws4';

// A function reads its secret with one signed request, because loading the SDK's client would slow every cold start.

const TIMEOUT_MS = 3000;
const HEADERS = { 'Content-Type': 'application/x-amz-json-1.1', 'X-Amz-Target': 'secretsmanager.GetSecretValue' };

/** The secret's text, or nothing if there is no such secret. It uses the Region and credentials that Lambda sets. */
export async function readSecret(secretId: string): Promise<string | undefined> {
  // A request that was on its way when Lambda froze the process has timed out, so one failure says little.
  return getSecretValue(secretId).catch(() => getSecretValue(secretId));
}

async function getSecretValue(secretId: string): Promise<string | undefined> {
  const { AWS_REGION: region = '' } = process.env;
  const url = new URL(endpointIn(region));
  const body = JSON.stringify({ SecretId: secretId });
  const request = { service: 'secretsmanager', region, host: url.host, path: url.pathname, body };
  const { method, headers } = aws4.sign({ ...request, headers: { ...HEADERS } });
  const response = await send(url, { method, headers, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) }, body);
  const { SecretString, __type: errorName } = JSON.parse(Buffer.concat(await response.toArray()).toString());
  if (response.statusCode === 200 || errorName === 'ResourceNotFoundException') return SecretString;
  throw new Error(`Secrets Manager responded with ${response.statusCode} ${errorName}.`);
}

function endpointIn(region: string): string {
  const { AWS_ENDPOINT_URL_SECRETS_MANAGER, AWS_ENDPOINT_URL, AWS_USE_FIPS_ENDPOINT } = process.env;
  const service = AWS_USE_FIPS_ENDPOINT === 'true' ? 'secretsmanager-fips' : 'secretsmanager';
  return (
    AWS_ENDPOINT_URL_SECRETS_MANAGER ||
    AWS_ENDPOINT_URL ||
    `https://${service}.${region}.${partition(region).dnsSuffix}`
  );
}

function send(url: URL, options: RequestOptions, body: string): Promise<IncomingMessage> {
  const { request } = process.getBuiltinModule(url.protocol === 'http:' ? 'http' : 'https');
  return new Promise((resolve, reject) => request(url, options, resolve).on('error', reject).end(body));
}
