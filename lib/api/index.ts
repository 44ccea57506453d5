// What the stack and the tools use of the API, apart from its contract.

export * from './routes/views.js';
export { createRuntime, type Runtime, servicesFor } from './runtime/runtime.js';
export * from './runtime/settings.js';
export { createStripeAccess } from './runtime/stripe-access.js';
