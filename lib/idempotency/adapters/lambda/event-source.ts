import type { Envelope } from '../function/message-sources.js';

const USE_FUNCTION_WRAPPER = 'Wrap the work in idempotent() instead, and give it a `key`, a `tenant` and a `payload`.';

/** Why the HTTP adapters cannot take this event, and what to do instead. Nothing if they can. */
export function whyUnsupported(input: unknown): string | undefined {
  const event: Envelope = Object(input);
  const { Records, requestContext } = event;
  if (Records?.[0]?.cf?.request) {
    return 'this is a Lambda@Edge event, whose body CloudFront may omit or cut short. Protect the origin instead.';
  }
  if (requestContext?.connectionId) {
    return `this is a WebSocket event, which has no method, path or headers. ${USE_FUNCTION_WRAPPER}`;
  }
  const isFromVpcLattice = event.method && (event.raw_path || requestContext?.serviceArn);
  if (!isFromVpcLattice && typeof (requestContext?.http?.method ?? event.httpMethod) !== 'string') {
    return 'this is not an HTTP event. If a parser has replaced the event with its body, parse without an envelope, or parse inside the handler. For any other event, wrap the work in idempotent() instead.';
  }
  if (event.methodArn || event.routeArn) {
    return "this is an authorizer's event, which has no body. Protect the function behind the authorizer instead.";
  }
  return event.apiPath ? `this is a Bedrock agent's event, which carries no key. ${USE_FUNCTION_WRAPPER}` : undefined;
}

/** Whether `withIdempotency` takes this event. Plain data, such as a job that sends a webhook, may have an `httpMethod`. */
export const isHttpEvent = (input: unknown): boolean =>
  ('requestContext' in Object(input) || 'raw_path' in Object(input)) && whyUnsupported(input) === undefined;
