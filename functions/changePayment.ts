import { warmStart } from '../lib/api/runtime/warm-start.js';

const loadRoutes = async () => (await import('../lib/api/routes/change-payment.js')).changePaymentEndpoint;

export const handler = await warmStart(loadRoutes);
