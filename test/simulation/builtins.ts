// What the product gets in the simulation in place of `node:timers` and `node:async_hooks`.

/** A turn of the event loop, in virtual time. */
export default { setImmediate: (action) => setTimeout(action, 0) };

/** The real one slows every later promise of the process. Only `markNoEffect` in a step needs it, and none calls that. */
export class AsyncLocalStorage {
  run = (_store, work, ...parameters) => work(...parameters);
  getStore = () => undefined;
}
