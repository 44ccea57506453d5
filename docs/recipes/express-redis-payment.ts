import { createHash } from 'node:crypto';
import express, { type Request, type RequestHandler, type Response } from 'express';
import { type IdempotencyLocals, withIdempotency } from 'idempotent-payments/express';
import { redisStore } from 'idempotent-payments/redis';
import { Redis } from 'ioredis';
import Stripe from 'stripe';

const { PORT = '3000', REDIS_URL = 'redis://127.0.0.1:6379', STRIPE_SECRET_KEY = '' } = process.env;
const stripeApi = new URL(process.env.STRIPE_API_URL ?? 'https://api.stripe.com');
const stripe = new Stripe(STRIPE_SECRET_KEY, {
  host: stripeApi.hostname,
  port: stripeApi.port || 443,
  protocol: stripeApi.protocol === 'http:' ? 'http' : 'https',
});
const redis = new Redis(REDIS_URL).on('error', (error) => console.error(`Redis: ${error.message}`));

// Stripe may forget an idempotency key after 24 hours, and would then charge again.
const RESEND_WINDOW_MS = 23 * 3600_000;

// The hash `api-keys` leads from the SHA-256 of each API key to its account.
const authenticate: RequestHandler = async (req, res, next) => {
  const apiKey = req.get('Authorization')?.replace(/^Bearer /i, '') ?? '';
  res.locals.account = await redis.hget('api-keys', createHash('sha256').update(apiKey).digest('hex'));
  if (res.locals.account) next();
  else res.status(401).json({ error: 'Unknown API key' });
};

async function pay(req: Request, res: Response<unknown, IdempotencyLocals<never>>) {
  const { operationId, mayHaveRun, startedAtMs } = res.locals.idempotency;
  const { amount, currency, paymentMethod } = req.body ?? {};
  if (!Number.isSafeInteger(amount) || typeof currency !== 'string' || typeof paymentMethod !== 'string') {
    return res.status(400).json({ error: 'Give a whole "amount", a "currency" and a "paymentMethod"' });
  }
  if (mayHaveRun && Date.now() - startedAtMs > RESEND_WINDOW_MS) {
    return res.status(500).json({ error: 'This payment may have been made. Ask support.', operationId });
  }

  try {
    // This may run again after a crash. Stripe gets the same key each time, and charges once.
    const { id, status, livemode } = await stripe.v1.paymentIntents.create(
      {
        amount,
        currency,
        payment_method: paymentMethod,
        confirm: true,
        automatic_payment_methods: { enabled: true, allow_redirects: 'never' },
        metadata: { operationId },
      },
      { idempotencyKey: operationId },
    );
    return res.status(201).json({ id, status, livemode });
  } catch (error) {
    if (error instanceof Stripe.errors.StripeCardError) return res.status(402).json({ error: error.code });
    // Stripe validates a request before it looks at the key, so this says nothing about an earlier attempt.
    if (error instanceof Stripe.errors.StripeInvalidRequestError && !mayHaveRun) {
      return res.status(400).json({ error: error.message });
    }
    // Only the message: Stripe's errors can hold a client secret. A 503 is not stored, so a retry runs again.
    console.error(operationId, String(error));
    return res.status(503).json({ error: 'The outcome is unknown. Retry with the same key.' });
  }
}

const app = express();

app.post(
  '/payments',
  authenticate,
  express.json(),
  withIdempotency(pay, { name: 'payments', store: redisStore(redis), tenant: (_req, res) => res.locals.account }),
);

app.listen(Number(PORT), '127.0.0.1', (error) => {
  if (error) throw error;
  console.log(`Listening on http://127.0.0.1:${PORT}`);
});
