import { paymentPath } from '../../client/internal.js';
import { type Command, EXIT, parse } from './command.js';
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
import { paymentRows, refundRows } from './rows.js';

const WITH_AMOUNT = { ...KEYED_OPTIONS, ...AMOUNT_OPTIONS } as const;
const AS_PAYMENT = { name: 'payment', rows: paymentRows };

const helpFor = (name: string, description: string, options = '') =>
  `Usage: idempotent-payments ${name} <payment id> [options]

${description}

${options}${KEYED_HELP}

Exit codes: 0 done; 1 rejected; 2 bad usage; 3 outcome unknown, so do not use a new key; 4 not finished yet.`;

const amountHelp = (byDefault: string) => `  --amount <minor units>  Default: ${byDefault}.\n${AMOUNT_UNIT_HELP}\n`;

export const capture: Command = {
  help: helpFor('capture', 'Takes the money of an authorized payment.', amountHelp('all of it')),

  async run(parameters) {
    const { values, argument } = parse(parameters, WITH_AMOUNT, 'payment id');
    const request = { path: `${paymentPath(argument)}/capture`, body: amountFields(values) };
    const { status } = await postAndPrint(values, request, AS_PAYMENT);
    return exitCodeOf(status);
  },
};

export const cancel: Command = {
  help: helpFor('cancel', 'Makes sure that a payment never takes money. It also takes the id from an unknown outcome.'),

  async run(parameters) {
    const { values, argument } = parse(parameters, KEYED_OPTIONS, 'payment id');
    await postAndPrint(values, { path: `${paymentPath(argument)}/cancel`, body: {} }, AS_PAYMENT);
    return EXIT.ok;
  },
};

export const refund: Command = {
  help: helpFor(
    'refund',
    'Refunds a payment.',
    `${amountHelp('all that is left')}  --reference <return id> The return is then refunded at most once, under any number of keys.
  --metadata <name=value> May be repeated.\n`,
  ),

  async run(parameters) {
    const { values, argument } = parse(parameters, { ...WITH_AMOUNT, ...LABEL_OPTIONS }, 'payment id');
    const body = { ...amountFields(values), ...labelFields(values) };
    const request = { path: `${paymentPath(argument)}/refunds`, body };
    const { status } = await postAndPrint(values, request, { name: 'refund', rows: refundRows });
    return exitCodeOf(status);
  },
};
