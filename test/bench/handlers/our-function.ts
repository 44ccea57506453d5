import { idempotent } from '../../../lib/idempotency/index.js';
import { store } from './our-stores.js';
import { callingForEach } from './serve.js';

export const handler = callingForEach(
  idempotent(async (order) => order, { name: 'order', key: ({ id }) => id, store }),
);
