// What the stack and the tools use of the API, apart from its contract.

export { servicesFor } from './routes/services.js';
export { listedPayment, paymentView, refundView } from './routes/views.js';
export { createRuntime, type Runtime } from './runtime/runtime.js';
export {
  fromEnvironment,
  modeOfStripeKey,
  SETTING_VARIABLES,
  type Settings,
  TENANT_RULES,
  tenantSettingOf,
  toEnvironment,
} from './runtime/settings.js';
export { createStripeAccess } from './runtime/stripe-access.js';
