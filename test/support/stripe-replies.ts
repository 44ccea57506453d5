export const reply = (status, body) => ({ status, headers: {}, body: JSON.stringify(body) });
export const stripeError = (status, error) => reply(status, { error: { type: 'invalid_request_error', ...error } });

export const invalid = (param, message, code) => stripeError(400, { code, param, message });
export const missing = (param, id, status = 400) =>
  stripeError(status, { code: 'resource_missing', param, message: `No such ${param}: '${id}'` });

export const wrongState = (intent, verb) =>
  stripeError(400, {
    code: 'payment_intent_unexpected_state',
    message: `You cannot ${verb} this PaymentIntent because it has a status of ${intent.status}.`,
    payment_intent: intent,
  });

/** Puts objects in the place of the ids that a request's `expand` names. */
export function expand(response, parameters, ledger) {
  const paths = [...parameters].filter(([name]) => name.startsWith('expand[')).map(([, path]) => path.split('.'));
  if (response.status !== 200 || paths.length === 0) return response;
  if (paths.some((path) => path.length > 4)) return invalid('expand', 'You cannot expand more than 4 levels.');
  const body = JSON.parse(response.body);
  for (const path of paths) expandPath(body, path, ledger);
  // With asynchronous capture, which is the default, the balance transaction comes after the confirm's response.
  const isConfirm = parameters.has('payment_method') || parameters.has('confirmation_token');
  if (isConfirm && body.capture_method === 'automatic_async' && body.latest_charge?.id)
    body.latest_charge.balance_transaction = null;
  return reply(200, body);
}

function expandPath(parent, [name, ...rest], ledger) {
  if (!name || !parent?.[name]) return;
  if (ledger.byId.has(parent[name])) parent[name] = JSON.parse(JSON.stringify(ledger.byId.get(parent[name])));
  for (const child of [parent[name]].flat()) expandPath(child, rest, ledger);
}
