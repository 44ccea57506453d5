import { type Command, parse, usageError } from './command.js';
import {
  AMOUNT_OPTIONS,
  AMOUNT_UNIT_HELP,
  amountFields,
  exitCodeOf,
  KEYED_HELP,
  KEYED_OPTIONS,
  LABEL_OPTIONS,
  labelFields,
  postAndPrint,
} from './keyed-call.js';
import { paymentRows } from './rows.js';

/** Stripe rejects this card in live mode, so no default can move real money. */
export const TEST_PAYMENT = { amount: 100, currency: 'usd', paymentMethod: 'pm_card_visa' };

const TEXT = { type: 'string' } as const;
const OPTIONS = {
  ...KEYED_OPTIONS,
  ...AMOUNT_OPTIONS,
  ...LABEL_OPTIONS,
  currency: TEXT,
  'payment-method': TEXT,
  'capture-method': TEXT,
  customer: TEXT,
  'off-session': { type: 'boolean' },
  'return-url': TEXT,
  'receipt-email': TEXT,
  description: TEXT,
} as const;

export const pay: Command = {
  help: `Usage: idempotent-payments pay [options]

Takes one payment, and retries under one key until it has a final response. With no options: 1.00 USD on a test card.

  --amount <minor units>  1999 is 19.99 USD, or 1,999 JPY.
${AMOUNT_UNIT_HELP}
  --currency <code>
  --payment-method <id>   Needs --amount and --currency.
  --reference <order id>  The order is then paid at most once, under any number of keys.
  --capture-method manual Only authorize. The capture command takes the money.
  --customer <id>
  --off-session           The customer is not present, as at a renewal.
  --return-url <url>      Where the shopper comes back to after a redirect.
  --receipt-email <address>
  --description <text>
  --metadata <name=value> May be repeated.
${KEYED_HELP}

Exit codes: 0 paid; 1 declined or rejected; 2 bad usage; 3 outcome unknown, so do not use a new key; 4 not paid yet.`,

  async run(parameters) {
    const { values } = parse(parameters, OPTIONS);
    const request = { path: '/payments', body: toBody(values) };
    const { status } = await postAndPrint(values, request, { name: 'payment', rows: paymentRows });
    return exitCodeOf(status);
  },
};

function toBody(values: ReturnType<typeof parse<typeof OPTIONS>>['values']) {
  const { amount, currency, 'payment-method': paymentMethod } = values;
  if (paymentMethod && !(amount && currency)) throw usageError('--payment-method needs --amount and --currency.');
  return {
    amount: TEST_PAYMENT.amount,
    ...amountFields(values),
    currency: currency ?? TEST_PAYMENT.currency,
    paymentMethod: paymentMethod ?? TEST_PAYMENT.paymentMethod,
    ...labelFields(values),
    captureMethod: values['capture-method'],
    customer: values.customer,
    offSession: values['off-session'],
    returnUrl: values['return-url'],
    receiptEmail: values['receipt-email'],
    description: values.description,
  };
}
