import { randomUUID } from 'node:crypto';
import { SecretsProvider } from '@aws-lambda-powertools/parameters/secrets';
import { PutCommand } from '@aws-sdk/lib-dynamodb';
import middy from '@middy/core';
import Stripe from 'stripe';
import * as v from 'valibot';
import { clientOptions } from './peer-client.js';
import { documents, powertoolsIdempotency } from './peer-middleware.js';

// The least that a payment endpoint on Powertools does: validate, read the secret, charge, record and log.
const { STRIPE_SECRET_KEY_ID, STRIPE_API_URL, PAYMENTS_TABLE_NAME, TWO_CALLS } = process.env;
const secrets = new SecretsProvider({ clientConfig: clientOptions() });
const { hostname: host, port } = new URL(STRIPE_API_URL);
let stripe;

const schema = v.strictObject({
  amount: v.pipe(v.number(), v.integer(), v.minValue(1)),
  currency: v.pipe(v.string(), v.length(3)),
  paymentMethod: v.string(),
  description: v.optional(v.string()),
  metadata: v.optional(v.record(v.string(), v.string())),
});

async function createPayment(event) {
  const { paymentMethod, ...order } = v.parse(schema, JSON.parse(event.body));
  stripe ??= new Stripe(await secrets.get(STRIPE_SECRET_KEY_ID), { host, port, telemetry: false });
  const [id, createdAt] = [`pay_${randomUUID()}`, new Date().toISOString()];
  async function record({ id: providerId, status }) {
    const payment = { id, ...order, paymentMethod, status, providerId, createdAt };
    await documents.send(new PutCommand({ TableName: PAYMENTS_TABLE_NAME, Item: { pk: id, sk: id, ...payment } }));
    return payment;
  }

  const idempotencyKey = event.headers['idempotency-key'];
  const intents = stripe.v1.paymentIntents;
  const method = { payment_method: paymentMethod };
  const fields = { ...order, automatic_payment_methods: { enabled: true, allow_redirects: 'never' } };
  let intent = await intents.create(TWO_CALLS ? fields : { ...fields, ...method, confirm: true }, { idempotencyKey });
  if (TWO_CALLS) {
    await record(intent);
    intent = await intents.confirm(intent.id, method, { idempotencyKey: `${idempotencyKey}-confirm` });
  }
  const payment = await record(intent);
  const headers = { 'Content-Type': 'application/json', Location: `/payments/${id}` };
  return { statusCode: 201, headers, body: JSON.stringify(payment) };
}

const guarded = middy(createPayment, { timeoutEarlyInMillis: 0 }).use(powertoolsIdempotency());

export async function handler(event, context) {
  const response = await guarded(event, context);
  const line = { level: 'info', requestId: context.awsRequestId, status: response.statusCode };
  process.stdout.write(`${JSON.stringify(line)}\n`);
  return response;
}
