import { toJsonSchemaDefs } from '@valibot/to-json-schema';
import type { GenericSchema } from 'valibot';
import { REPLAYED_HEADER } from '../../idempotency/internal.js';
import { captureRequestSchema, paymentRequestSchema, refundRequestSchema } from '../../payments/index.js';
import { ROUTES, type RouteName, SCOPES } from './definition.js';
import type { NewCaptureJson, NewPaymentJson, NewRefundJson } from './json-types.js';
import { jsonOf, OPERATIONS, type OperationDetails, ref, text } from './operations.js';
import { PROBLEMS, type ProblemCode } from './responses.js';
import { keyStatusSchema, pageSchema, paymentSchema, problemSchema, refundSchema } from './schemas.js';

const SCHEMAS = {
  NewPayment: paymentRequestSchema satisfies GenericSchema<NewPaymentJson>,
  NewCapture: captureRequestSchema satisfies GenericSchema<NewCaptureJson>,
  NewRefund: refundRequestSchema satisfies GenericSchema<NewRefundJson>,
  Payment: paymentSchema,
  PaymentPage: pageSchema(paymentSchema),
  Refund: refundSchema,
  RefundPage: pageSchema(refundSchema),
  KeyStatus: keyStatusSchema,
  Problem: problemSchema,
};

const GATEWAY_STATUSES = [401, 403, 429, 500, 503];
const GATEWAY_ERROR = { type: 'object', required: ['message'], properties: { message: { type: 'string' } } };

function responsesOf({ success: [successStatus, schema], problems }: OperationDetails): object {
  const replayed = { [REPLAYED_HEADER]: text('`true` if this is the stored response to an earlier request.') };
  const responses: Record<number, object> = {
    [successStatus]: {
      description: 'Success.',
      headers: problems.includes('idempotency_key_in_use') ? replayed : undefined,
      content: jsonOf(schema),
    },
  };
  const codes: ProblemCode[] = [
    ...problems,
    'invalid_request',
    'idempotency_tenant_unknown',
    'internal_error',
    'store_unavailable',
  ];
  for (const status of new Set([...GATEWAY_STATUSES, ...codes.map((code) => PROBLEMS[code].status)])) {
    const ours = codes.filter((code) => PROBLEMS[code].status === status);
    const isGateways = GATEWAY_STATUSES.includes(status);
    const problem = { allOf: [ref('Problem'), { properties: { code: { enum: ours } } }] };
    responses[status] = {
      description: [...ours.map((code) => `\`${code}\``), ...(isGateways ? ["the gateway's own error"] : [])].join(
        ', ',
      ),
      headers: ours.some((code) => PROBLEMS[code].retryable) ? { 'Retry-After': text('Seconds to wait.') } : undefined,
      content: {
        ...(ours.length > 0 && { 'application/problem+json': { schema: problem } }),
        ...(isGateways && jsonOf(ref('GatewayError'))),
      },
    };
  }
  return responses;
}

/** OpenAPI 3.1, from the route table and from the schemas that validate requests. */
export function openApiDocument(): object {
  const paths: Record<string, object> = {};
  for (const [name, details] of Object.entries(OPERATIONS)) {
    const { path, method, scope } = ROUTES[name as RouteName];
    const { summary, parameters, requestBody } = details;
    const security = scope ? [{ iam: [] }, { jwt: [SCOPES[scope]] }] : [];
    const operation = {
      operationId: name,
      summary,
      security,
      parameters,
      requestBody,
      responses: responsesOf(details),
    };
    paths[path] = { ...paths[path], [method.toLowerCase()]: operation };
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
  return {
    openapi: '3.1.0',
    info: {
      title: 'idempotent-payments',
      version: '1',
      description: 'A payments API that never charges twice.',
      license: { name: 'MIT', identifier: 'MIT' },
    },
    servers: [
      {
        url: '{url}',
        variables: {
          url: { default: 'http://127.0.0.1:3000', description: "The stack's `Url` output, or the local runner." },
        },
      },
    ],
    paths,
    components: {
      schemas: { ...schemas, GatewayError: GATEWAY_ERROR },
      securitySchemes: {
        iam: {
          type: 'apiKey',
          in: 'header',
          name: 'Authorization',
          description: 'AWS Signature Version 4, for `execute-api`.',
        },
        jwt: {
          type: 'http',
          scheme: 'bearer',
          description: "A JWT of the stack's issuer. Locally, any tenant's name.",
        },
      },
    },
  };
}
