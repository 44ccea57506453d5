import { makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { CachePersistenceLayer } from '@aws-lambda-powertools/idempotency/cache';
import { createClient } from 'redis';
import { callingForEach } from './serve.js';

const client = await createClient({ url: process.env.STORE_URL }).connect();
const persistenceStore = new CachePersistenceLayer({ client });

// Its default key is a hash of the whole payload, so it reads as much of each request as our fingerprint does.
export const handler = callingForEach(makeIdempotent(async (order, _context) => order, { persistenceStore }));
