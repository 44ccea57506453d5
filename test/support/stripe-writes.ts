import { confirm, confirmHalf, outcomeOf, refusalOf, replyTo, takeMethod } from './stripe-confirm.js';
import { invalid, missing, reply, wrongState } from './stripe-replies.js';

const CANCELABLE = ['requires_payment_method', 'requires_confirmation', 'requires_action', 'requires_capture'];
const COPIED = [
  'currency',
  'customer',
  'description',
  'setup_future_usage',
  'receipt_email',
  'payment_method',
  'statement_descriptor_suffix',
];

const metadataEntries = (form) =>
  [...form]
    .filter(([name, value]) => name.startsWith('metadata[') && value !== '')
    .map(([name, value]) => [name.slice('metadata['.length, -1), value]);
const metadataOf = (form) => Object.fromEntries(metadataEntries(form));

function checkMetadata(form) {
  const entries = metadataEntries(form);
  const isBad = ([name, value]) => [...name].length > 40 || /[[\]]/.test(name) || [...value].length > 500;
  if (entries.length > 50) return invalid('metadata', 'Too many keys.');
  return entries.some(isBad) ? invalid('metadata', 'A metadata key or value is too long.') : undefined;
}

function checkAmount(form, name) {
  if (!form.has(name) || /^[1-9]\d{0,11}$/.test(form.get(name))) return undefined;
  const code = /^\d{13,}$/.test(form.get(name)) ? 'amount_too_large' : 'parameter_invalid_integer';
  return invalid(name, 'Invalid amount.', code);
}

function checkIntent(form) {
  const absent = ['amount', 'currency'].find((name) => !form.has(name));
  if (absent) return invalid(absent, `Missing required param: ${absent}.`, 'parameter_missing');
  if (Number(form.get('amount')) < 50)
    return invalid('amount', 'Amount must be at least $0.50 usd', 'amount_too_small');
  if (/^.{23}|[<>\\'"*]/s.test(form.get('statement_descriptor_suffix') ?? ''))
    return invalid('statement_descriptor_suffix', 'The statement descriptor is not valid.');
  const needsConfirm = ['off_session', 'return_url', 'confirmation_token'].find((name) => form.has(name));
  if (needsConfirm && !confirms(form)) return invalid(needsConfirm, 'It can only be used with confirm=true.');
  return checkAddresses(form);
}

function checkAddresses(form) {
  if (form.has('receipt_email') && !/^[^@\s]+@[^@\s]+$/.test(form.get('receipt_email')))
    return invalid('receipt_email', 'Invalid email address.', 'email_invalid');
  const isBadUrl = form.has('return_url') && !URL.canParse(form.get('return_url'));
  return isBadUrl ? invalid('return_url', 'Not a valid URL.', 'url_invalid') : undefined;
}

const confirms = (form) => form.get('confirm') === 'true';

const requestedIn = (form) => ({
  ...Object.fromEntries(COPIED.map((name) => [name, form.get(name)])),
  amount: Number(form.get('amount')),
  capture_method: form.get('capture_method') ?? 'automatic_async',
  automatic_payment_methods: {
    enabled: true,
    allow_redirects: form.get('automatic_payment_methods[allow_redirects]') ?? 'always',
  },
  metadata: metadataOf(form),
  status: form.has('payment_method') ? 'requires_confirmation' : 'requires_payment_method',
  last_payment_error: null,
  next_action: null,
});

const createIntent = {
  parameters:
    /^(amount|currency|payment_method|customer|description|confirm|capture_method|off_session|setup_future_usage|return_url|confirmation_token|receipt_email|statement_descriptor_suffix|(metadata|automatic_payment_methods)\[.+\])$/s,
  check: (form) => checkAmount(form, 'amount') ?? checkMetadata(form) ?? checkIntent(form),
  find(form, ledger) {
    const customer = form.get('customer');
    if (customer && !ledger.customers.has(customer)) return missing('customer', customer);
    return confirms(form) ? refusalOf(form, ledger, requestedIn(form)) : undefined;
  },
  run(form, ledger, atMs) {
    const requested = requestedIn(form);
    if (!confirms(form)) return reply(200, ledger.addIntent(requested, atMs));
    const refusal = refusalOf(form, ledger, requested);
    if (refusal) return refusal;
    const outcome = outcomeOf(form, ledger, requested, takeMethod(form, ledger, requested));
    return replyTo(outcome, ledger.addIntent({ ...requested, ...outcome.fields }, atMs));
  },
  runHalf(form, ledger, atMs) {
    const intent = ledger.addIntent(requestedIn(form), atMs);
    return confirms(form) ? confirmHalf(form, ledger, intent) : () => {};
  },
};

const findIntent = (_form, ledger, id) => (ledger.byId.has(id) ? undefined : missing('intent', id, 404));

/** An empty value removes its name. */
function withMetadata({ metadata }, form) {
  const kept = Object.entries(metadata).filter(([name]) => form.get(`metadata[${name}]`) !== '');
  return { metadata: { ...Object.fromEntries(kept), ...metadataOf(form) } };
}

const confirmIntent = {
  parameters: /^(payment_method|confirmation_token|off_session|return_url|setup_future_usage|receipt_email)$/,
  check: checkAddresses,
  find: (form, ledger, id) => findIntent(form, ledger, id) ?? refusalOf(form, ledger, ledger.byId.get(id)),
  run(form, ledger, _atMs, id) {
    const intent = ledger.byId.get(id);
    for (const name of ['setup_future_usage', 'receipt_email']) intent[name] = form.get(name) ?? intent[name];
    return confirm(form, ledger, intent);
  },
  runHalf: (form, ledger, _atMs, id) => confirmHalf(form, ledger, ledger.byId.get(id)),
};

const updateIntent = {
  parameters: /^metadata\[.+\]$/s,
  check: checkMetadata,
  find: findIntent,
  run(form, { byId }, _atMs, id) {
    const intent = byId.get(id);
    return reply(200, Object.assign(intent, withMetadata(intent, form), { last_payment_error: null }));
  },
};

const captureIntent = {
  parameters: /^(amount_to_capture|metadata\[.+\])$/s,
  check: (form) => checkAmount(form, 'amount_to_capture') ?? checkMetadata(form),
  find: findIntent,
  run(form, ledger, _atMs, id) {
    const intent = ledger.byId.get(id);
    if (intent.status !== 'requires_capture') return wrongState(intent, 'capture');
    const amount = Number(form.get('amount_to_capture') ?? intent.amount_capturable);
    if (Object.keys(withMetadata(intent, form).metadata).length > 50) return invalid('metadata', 'Too many keys.');
    if (amount <= intent.amount_capturable) return reply(200, ledger.capture(id, amount, withMetadata(intent, form)));
    return invalid('amount_to_capture', 'The amount is greater than the capturable amount.', 'amount_too_large');
  },
};

const cancelIntent = {
  parameters: /^cancellation_reason$/,
  check: () => undefined,
  find: findIntent,
  run(form, ledger, _atMs, id) {
    const intent = ledger.byId.get(id);
    if (!CANCELABLE.includes(intent.status)) return wrongState(intent, 'cancel');
    return reply(200, ledger.cancel(id, form.get('cancellation_reason')));
  },
};

const createRefund = {
  parameters: /^(payment_intent|amount|reason|metadata\[.+\])$/s,
  check: (form) => checkAmount(form, 'amount') ?? checkMetadata(form),
  find: (form, { byId }) =>
    byId.has(form.get('payment_intent')) ? undefined : missing('payment_intent', form.get('payment_intent')),
  run(form, ledger, atMs) {
    const intent = ledger.byId.get(form.get('payment_intent'));
    if (intent.status !== 'succeeded') return invalid(undefined, 'This PaymentIntent has no successful charge.');
    if (intent.disputes.some(({ status }) => status !== 'won' && !status.startsWith('warning_')))
      return invalid(undefined, 'This charge has been charged back.', 'charge_disputed');
    const left = intent.amount_received - ledger.refundedOf(intent.id);
    const amount = Number(form.get('amount') ?? left);
    if (left === 0) return invalid(undefined, 'Charge has already been refunded.', 'charge_already_refunded');
    if (amount > left) return invalid('amount', 'Refund amount is greater than unrefunded amount.');
    const status = intent.payment_method === 'pm_card_pendingRefund' ? 'pending' : 'succeeded';
    const fields = { amount, status, reason: form.get('reason'), metadata: metadataOf(form) };
    return reply(200, ledger.addRefund(intent, fields, atMs));
  },
};

/** `check` needs only the parameters, `find` looks for the objects that they name, and `run` does the work. */
export const WRITES = {
  'POST /v1/payment_intents': createIntent,
  'POST /v1/payment_intents/:id': updateIntent,
  'POST /v1/payment_intents/:id/confirm': confirmIntent,
  'POST /v1/payment_intents/:id/capture': captureIntent,
  'POST /v1/payment_intents/:id/cancel': cancelIntent,
  'POST /v1/refunds': createRefund,
};
