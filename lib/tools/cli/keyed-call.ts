import { newIdempotencyKey, type Payment, type Refund, type SendResult } from '../../client/index.js';
import { UserError } from '../../shared/user-error.js';
import { EXIT, usageError } from './command.js';
import { API_HELP, API_OPTIONS, connect } from './connection.js';
import { printJson, printRows } from './terminal.js';

export const KEYED_OPTIONS = { ...API_OPTIONS, key: { type: 'string' } } as const;
export const KEYED_HELP = `  --key <key>             The idempotency key. Default: a new one, printed before anything is sent.
${API_HELP}`;

export const AMOUNT_OPTIONS = { amount: { type: 'string' }, 'amount-unit': { type: 'string' } } as const;
export const AMOUNT_UNIT_HELP =
  "  --amount-unit stripe    For ISK, UGX and MGA: says that the amount is in Stripe's unit, which is not ISO 4217's.";

type Values = Parameters<typeof connect>[0] & { readonly key?: string; readonly json?: boolean };

/** Sends one POST under one key, and prints its result: as `{ [name]: … }` for `--json`, or else as rows. */
export async function postAndPrint<Data>(
  values: Values,
  request: { readonly path: string; readonly body: object },
  output: { readonly name: string; rows(data: Data): unknown[][] },
): Promise<Data> {
  const { data, replayed, idempotencyKey } = await post<Data>(values, request.path, request.body);
  const replayNote = replayed ? 'yes: this is the first response, and nothing ran again' : 'no';
  if (values.json) printJson({ idempotencyKey, replayed, [output.name]: data });
  else printRows([...output.rows(data), ['Replayed', replayNote]]);
  return data;
}

async function post<Data>(values: Values, path: string, body: object): Promise<SendResult<Data>> {
  const { client, signal } = await connect(values);
  const { key: idempotencyKey = newIdempotencyKey() } = values;
  const isNewKey = values.key === undefined;
  if (isNewKey) console.error(`Idempotency key: ${idempotencyKey}`);
  return client.send<Data>('POST', path, { body, idempotencyKey, isNewKey, signal }).catch((error) => {
    // The server was never reached. That settles a new key, but an earlier run may have sent the user's own.
    throw isNewKey && signal.reason instanceof UserError ? signal.reason : error;
  });
}

export function exitCodeOf(status: Payment['status'] | Refund['status']): number {
  if (status === 'succeeded') return EXIT.ok;
  return status === 'failed' || status === 'canceled' ? EXIT.failed : EXIT.notPaidYet;
}

/** The request's fields for the options that were given. */
export function amountFields({ amount, 'amount-unit': amountUnit }: { amount?: string; 'amount-unit'?: string }) {
  if (amount === undefined) return { amountUnit };
  if (/^\d{1,15}$/.test(amount)) return { amount: Number(amount), amountUnit };
  throw usageError('--amount must be a whole number of minor units, such as 1999 for 19.99 USD or for 1,999 JPY.');
}

export const LABEL_OPTIONS = { reference: { type: 'string' }, metadata: { type: 'string', multiple: true } } as const;

export function labelFields({ reference, metadata }: { reference?: string; metadata?: readonly string[] }) {
  const entries = metadata?.map((pair) => {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (name === undefined) throw usageError('--metadata must be name=value.');
    return [name, value];
  });
  return { reference, metadata: entries && Object.fromEntries(entries) };
}
