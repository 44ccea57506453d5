import { createHash } from 'node:crypto';
import Fastify from 'fastify';
import { idempotency } from 'idempotent-payments/fastify';
import { redisStore } from 'idempotent-payments/redis';
import { Redis } from 'ioredis';

const { PORT = '3000', REDIS_URL = 'redis://127.0.0.1:6379', CARRIER_URL = '' } = process.env;
const redis = new Redis(REDIS_URL).on('error', (error) => console.error(`Redis: ${error.message}`));
const app = Fastify().decorateRequest('account', null);

// The hash `api-keys` leads from the SHA-256 of each API key to its account.
app.addHook('onRequest', async (request, reply) => {
  const apiKey = request.headers.authorization?.replace(/^Bearer /i, '') ?? '';
  const account = await redis.hget('api-keys', createHash('sha256').update(apiKey).digest('hex'));
  if (!account) return reply.code(401).send({ error: 'Unknown API key' });
  request.setDecorator('account', account);
});

await app.register(idempotency, {
  name: 'bookings',
  store: redisStore(redis),
  tenant: (request) => request.getDecorator<string>('account'),
});

const schema = { body: { type: 'object', required: ['parcel'], properties: { parcel: { type: 'string' } } } };

app.post('/bookings', { schema, config: { idempotency: true } }, async (request, reply) => {
  // This may run again after a crash. The carrier gets the same key each time, and books once.
  const label = await request.idempotency.step('book', async (key) => {
    const headers = { 'Content-Type': 'application/json', 'Idempotency-Key': key };
    const response = await fetch(CARRIER_URL, { method: 'POST', headers, body: JSON.stringify(request.body) });
    if (!response.ok) throw new Error(`The carrier responded with ${response.status}.`);
    return response.text();
  });
  return reply.code(201).send({ id: request.idempotency.operationId, label });
});

console.log(`Listening on ${await app.listen({ host: '127.0.0.1', port: Number(PORT) })}`);
