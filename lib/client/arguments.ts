import { KEYED_OPTIONS, type Last } from './options.js';

// JavaScript drops unknown options and extra arguments, and JSON drops some values. Here each of those could change
// how much money moves, or whether it moves twice, so each is an error before anything is sent.

const TIMEOUTS = ['timeoutMs', 'attemptTimeoutMs'];
// If one of these were taken as absent, a resumed call would get a new key, or a list would hold every payment.
const IDENTIFIERS = ['idempotencyKey', 'reference', 'customer', 'providerId'];

export const badArgument = (message: string): TypeError => new TypeError(`PaymentsClient: ${message}`);

const typeOf = (value: unknown): string => Object.prototype.toString.call(value).slice('[object '.length, -1);
const isObject = (value: unknown): value is object => typeOf(value) === 'Object';

export function checkOptions<Options extends object>(
  given: Last<Options>,
  names: readonly (keyof Options & string)[],
): Partial<Options> {
  const [options = {}, ...extra] = given;
  if (extra.some((argument) => argument !== undefined)) {
    throw badArgument('the call has too many arguments. Put all of its options in one object.');
  }
  if (!isObject(options)) throw badArgument(`the options must be an object, not ${typeOf(options)}.`);
  for (const [name, value] of Object.entries(options)) {
    if (!names.some((known) => known === name)) {
      throw badArgument(`"${name}" is not an option here. The options are ${names.join(', ')}.`);
    }
    if (TIMEOUTS.includes(name) && value !== undefined && !(typeof value === 'number' && value > 0)) {
      throw badArgument(`"${name}" must be a number above zero.`);
    }
    if (IDENTIFIERS.includes(name) && typeof value !== 'string') {
      throw badArgument(`"${name}" is ${typeOf(value)}. Give a string, or leave the option out.`);
    }
  }
  return options;
}

/** The fields of a payment, a capture or a refund. The server judges their names and values. */
export function checkFields<Fields>(fields: Fields): Fields {
  if (!isObject(fields)) throw badArgument(`the fields must be an object such as { amount }, not ${typeOf(fields)}.`);
  const option = KEYED_OPTIONS.find((name) => name in fields);
  if (option) throw badArgument(`"${option}" is an option, and belongs in the next argument.`);
  if ('reference' in fields && (fields.reference === undefined || fields.reference === null)) {
    throw badArgument('"reference" has no value, so it would protect nothing. Give a string, or leave it out.');
  }
  return fields;
}

export function paymentPath(paymentId: string): string {
  // An empty id, or `..`, would name another route.
  if (typeof paymentId === 'string' && /^\w+$/.test(paymentId)) return `/payments/${paymentId}`;
  throw badArgument("the payment's id must be a string such as pay_01a2….");
}

export function toJson(body: unknown): string | undefined {
  const json: string | undefined = JSON.stringify(body, (name, value) => {
    const isEmptied = typeof value === 'object' && !['Object', 'Array', 'Null'].includes(typeOf(value));
    if (typeof value === 'bigint') throw badArgument(`"${name}" is a bigint. Give a number.`);
    if (!isEmptied && (typeof value !== 'number' || Number.isFinite(value))) return value;
    const what = isEmptied ? `a ${typeOf(value)}` : value;
    throw badArgument(`${name ? `"${name}"` : 'the body'} is ${what}, which JSON cannot carry.`);
  });
  // A refund or a capture with no amount takes all there is.
  if (isObject(body) && 'amount' in body && !('amount' in JSON.parse(json ?? '{}'))) {
    throw badArgument('"amount" is given but has no value that JSON can carry. Give a number, or leave it out.');
  }
  return json;
}
