import { createServer } from 'node:http';
import { forEachAtMost } from '../../../lib/shared/for-each-at-most.js';
import { listen } from '../../../lib/shared/listen.js';

/** A handler whose only job is to start a server once, and to give its port. */
export function serving(listener) {
  let port;
  return () => (port ??= listen(createServer(listener)));
}

/** A handler that calls `work` for each of its event's orders, as many at once as the servers have connections. */
export const callingForEach = (work) => (orders, context) => forEachAtMost(16, orders, (order) => work(order, context));
