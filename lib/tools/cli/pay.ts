import { Option } from '@commander-js/extra-typings';
import { newIdempotencyKey, type Payment, type Refund } from '../../client/index.js';
import { paymentPath } from '../../client/internal.js';
import { UserError } from '../../shared/user-error.js';
import { printJson, printRows } from '../terminal.js';
import { EXIT, usageError } from './command.js';
import { type ApiOptions, apiCommand, connect } from './connection.js';
import { paymentRows, refundRows } from './rows.js';

/** Stripe rejects this card in live mode, so no default can move real money. */
export const TEST_PAYMENT = { amount: 100, currency: 'usd', paymentMethod: 'pm_card_visa' };

const METADATA = new Option('--metadata <name=value>', 'May be repeated.').argParser((pair, earlier?: object) => {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
  if (name === undefined) throw usageError('--metadata must be name=value.');
  return { ...earlier, [name]: value };
});

// Each option that these commands add is the request's field of the same name.
const keyedCommand = (name: string) =>
  apiCommand(name).option('--key <key>', 'The idempotency key. Default: a new one, printed before anything is sent.');

const amountCommand = (name: string) =>
  keyedCommand(name)
    .option('--amount <minor units>', '1999 is 19.99 USD, or 1,999 JPY.', toAmount)
    .option('--amount-unit <stripe>', "For ISK, UGX and MGA: the amount is in Stripe's unit, which is not ISO 4217's.");

export const pay = amountCommand('pay')
  .description('Take one payment, and retry under one key. With no options: 1.00 USD on a test card.')
  .option('--currency <code>', 'Such as usd.')
  .option('--payment-method <id>', 'Needs --amount and --currency.')
  .option('--reference <order id>', 'The order is then paid at most once, under any number of keys.')
  .option('--capture-method <manual>', 'Only authorize. The capture command takes the money.')
  .option('--customer <id>', "The customer's id at Stripe.")
  .option('--off-session', 'The customer is not present, as at a renewal.')
  .option('--return-url <url>', 'Where the shopper comes back to after a redirect.')
  .option('--receipt-email <address>', 'Where Stripe sends the receipt.')
  .option('--description <text>', 'What is paid for.')
  .addOption(METADATA)
  .action(async (options) => {
    if (options.paymentMethod && (options.amount === undefined || !options.currency)) {
      throw usageError('--payment-method needs --amount and --currency.');
    }
    exitBy(await post('/payments', { ...TEST_PAYMENT, ...options }, 'payment', paymentRows));
  });

export const capture = amountCommand('capture')
  .description('Take the money of an authorized payment: --amount, or all of it.')
  .argument('<payment id>')
  .action(async (id, options) => exitBy(await post(`${paymentPath(id)}/capture`, options, 'payment', paymentRows)));

export const cancel = keyedCommand('cancel')
  .description('Make sure that a payment never takes money, even one whose outcome is unknown.')
  .argument('<payment id>')
  .action(async (id, options) => {
    await post(`${paymentPath(id)}/cancel`, options, 'payment', paymentRows);
  });

export const refund = amountCommand('refund')
  .description('Give back --amount, or all that is left of a payment.')
  .argument('<payment id>')
  .option('--reference <return id>', 'The return is then refunded at most once, under any number of keys.')
  .addOption(METADATA)
  .action(async (id, options) => exitBy(await post(`${paymentPath(id)}/refunds`, options, 'refund', refundRows)));

function toAmount(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw usageError('--amount must be a whole number of minor units, such as 1999 for 19.99 USD or for 1,999 JPY.');
}

/** Sends one POST under one key, and prints its result: as `{ [name]: … }` for `--json`, or else as rows. */
async function post<Data>(
  path: string,
  { url, token, region, timeout, json, key, ...body }: ApiOptions & { json?: boolean; key?: string },
  name: string,
  rowsOf: (data: Data) => string[][],
): Promise<Data> {
  const { client, signal } = await connect({ url, token, region, timeout });
  const idempotencyKey = key ?? newIdempotencyKey();
  const isNewKey = key === undefined;
  if (isNewKey) console.error(`Idempotency key: ${idempotencyKey}`);
  const request = { body, idempotencyKey, isNewKey, signal };
  const { data, replayed } = await client.send<Data>('POST', path, request).catch((error) => {
    // The server was never reached. That settles a new key, but an earlier run may have sent the user's own.
    throw isNewKey && signal.reason instanceof UserError ? signal.reason : error;
  });
  const replayNote = replayed ? 'yes: this is the first response, and nothing ran again' : 'no';
  if (json) printJson({ idempotencyKey, replayed, [name]: data });
  else printRows([...rowsOf(data), ['Replayed', replayNote]]);
  return data;
}

function exitBy({ status }: Payment | Refund): void {
  if (status === 'failed' || status === 'canceled') process.exitCode = EXIT.failed;
  else if (status !== 'succeeded') process.exitCode = EXIT.notFinished;
}
