import { toJsonSchemaDefs } from '@valibot/to-json-schema';
import type { GenericSchema } from 'valibot';
import { REPLAYED_HEADER } from '../../idempotency/internal.js';
import { captureRequestSchema, paymentRequestSchema, refundRequestSchema } from '../../payments/index.js';
import { ROUTES, type RouteName, SCOPES } from './definition.js';
import type { NewCaptureJson, NewPaymentJson, NewRefundJson } from './json-types.js';
import { detailsOf, text } from './operations.js';
import { PROBLEMS } from './responses.js';
import { keyStatusSchema, movementSchema, pageSchema, paymentSchema, problemSchema, refundSchema } from './schemas.js';

const SCHEMAS = {
  NewPayment: paymentRequestSchema satisfies GenericSchema<NewPaymentJson>,
  NewCapture: captureRequestSchema satisfies GenericSchema<NewCaptureJson>,
  NewRefund: refundRequestSchema satisfies GenericSchema<NewRefundJson>,
  Payment: paymentSchema,
  PaymentPage: pageSchema(paymentSchema),
  Refund: refundSchema,
  RefundPage: pageSchema(refundSchema),
  Movement: movementSchema,
  MovementPage: pageSchema(movementSchema),
  KeyStatus: keyStatusSchema,
  Problem: problemSchema,
};

const GATEWAY_STATUSES = [401, 403, 429, 500, 503];
const PLAIN_SCHEMAS = {
  GatewayError: { type: 'object', required: ['message'], properties: { message: { type: 'string' } } },
  StripeEvent: { type: 'object' },
  Receipt: { type: 'object', properties: { received: { const: true } } },
};

const ref = (name: string) => ({ $ref: `#/components/schemas/${name}` });
const jsonOf = (name: string) => ({ 'application/json': { schema: ref(name) } });

function operationOf(name: RouteName): object {
  const { summary, parameters, takes, gives, isKeyed, problems: codes } = detailsOf(name);
  const replayed = { [REPLAYED_HEADER]: text('`true` if this is the stored response to an earlier request.') };
  const success = { description: 'Success.', headers: isKeyed ? replayed : undefined, content: jsonOf(gives) };
  const responses: Record<number, object> = { [name.startsWith('create') ? 201 : 200]: success };
  for (const status of new Set([...GATEWAY_STATUSES, ...codes.map((code) => PROBLEMS[code].status)])) {
    const ours = codes.filter((code) => PROBLEMS[code].status === status);
    const isGateways = GATEWAY_STATUSES.includes(status);
    const problem = { allOf: [ref('Problem'), { properties: { code: { enum: ours } } }] };
    const causes = [...ours.map((code) => `\`${code}\``), ...(isGateways ? ["the gateway's own error"] : [])];
    responses[status] = {
      description: causes.join(', '),
      headers: ours.some((code) => PROBLEMS[code].retryable) ? { 'Retry-After': text('Seconds to wait.') } : undefined,
      content: {
        ...(ours.length > 0 && { 'application/problem+json': { schema: problem } }),
        ...(isGateways && jsonOf('GatewayError')),
      },
    };
  }
  const { scope, path } = ROUTES[name];
  const security = scope ? [{ iam: [] }, { jwt: [SCOPES[scope]] }] : [];
  const requestBody = takes && { required: !path.includes('{id}'), content: jsonOf(takes) };
  return { operationId: name, summary, security, parameters, requestBody, responses };
}

/** OpenAPI 3.1, from the route table and from the schemas that validate requests. */
export function openApiDocument(): object {
  const paths: Record<string, object> = {};
  for (const [name, { path, method }] of Object.entries(ROUTES)) {
    paths[path] = { ...paths[path], [method.toLowerCase()]: operationOf(name as RouteName) };
  }
  const schemas = toJsonSchemaDefs(SCHEMAS, {
    target: 'draft-2020-12',
    // Checks written as functions state their limits in the `metadata` action beside them.
    ignoreActions: ['check'],
    overrideSchema: ({ valibotSchema }) => (valibotSchema.type === 'custom' ? {} : undefined),
    overrideAction: ({ valibotAction: action, jsonSchema }) =>
      'metadata' in action ? { ...jsonSchema, ...(action.metadata as object) } : undefined,
    overrideRef: ({ referenceId }) => ref(referenceId).$ref,
  });
  const url = { default: 'http://127.0.0.1:3000', description: "The stack's `Url` output, or the local runner." };
  const securitySchemes = {
    iam: {
      type: 'apiKey',
      in: 'header',
      name: 'Authorization',
      description: 'AWS Signature Version 4, for `execute-api`.',
    },
    jwt: { type: 'http', scheme: 'bearer', description: "A JWT of the stack's issuer. Locally, any tenant's name." },
  };
  return {
    openapi: '3.1.0',
    info: {
      title: 'idempotent-payments',
      version: '1',
      description: 'A payments API that never charges twice.',
      license: { name: 'MIT', identifier: 'MIT' },
    },
    servers: [{ url: '{url}', variables: { url } }],
    paths,
    components: { schemas: { ...schemas, ...PLAIN_SCHEMAS }, securitySchemes },
  };
}
