import * as v from 'valibot';
import { invalid, type Rejection } from './provider-objects.js';

const MAX_FAULTS_NAMED = 5;

/** A request's body, or why it is refused. */
export type Validated<Request> =
  { readonly kind: 'valid'; readonly request: Request } | { readonly kind: 'invalid'; readonly rejection: Rejection };

export const refused = (detail: string) => ({ kind: 'invalid', rejection: invalid(detail) }) as const;

type BodySchema = v.StrictObjectSchema<v.ObjectEntries, undefined>;

export function validate<Schema extends BodySchema>(
  schema: Schema,
  reading: Validated<unknown>,
  faultBetweenFields?: (request: v.InferOutput<Schema>) => string | undefined,
): Validated<v.InferOutput<Schema>> {
  if (reading.kind === 'invalid') return reading;
  const body = reading.request;
  if (body === null || Object.getPrototypeOf(body) !== Object.prototype) {
    return refused('The body must be a JSON object.');
  }
  const result = v.safeParse(schema, body, { abortPipeEarly: true });
  if (result.success) {
    const fault = faultBetweenFields?.(result.output);
    return fault ? refused(fault) : { kind: 'valid', request: result.output };
  }
  const fields = Object.keys(schema.entries);
  const faults = result.issues.slice(0, MAX_FAULTS_NAMED).map(({ type, expected, message, path }) => {
    const field = String(path?.[0]?.key);
    if (type !== 'strict_object') return `${field}: ${message}.`;
    if (expected !== 'never') return `${field}: is required.`;
    return `${quoted(field)}: is not a field. ${hintFor(field, fields)}`;
  });
  return refused(faults.join(' '));
}

function hintFor(unknownField: string, fields: readonly string[]): string {
  const letters = unknownField.replace(/[-_]/g, '').toLowerCase();
  const meant = fields.find((field) => field.toLowerCase() === letters);
  if (meant) return `Did you mean ${meant}?`;
  return fields.length > 0 ? `The fields are ${fields.join(', ')}.` : 'This route takes none.';
}

/** Why the text is unfit to send, if it is. Characters are counted as the provider counts them, by code point. */
export function faultOfText(text: string, maxLength: number): string | undefined {
  if (!text.isWellFormed()) return 'has half of a surrogate pair, so it was probably cut in the middle of a character';
  const isTooLong = text.length > maxLength && [...text].length > maxLength;
  return isTooLong ? `must be at most ${maxLength} characters` : undefined;
}

export const text = (maxLength: number) =>
  v.pipe(
    v.string('must be a string'),
    v.check(
      (value) => faultOfText(value, maxLength) === undefined,
      ({ input }) => faultOfText(input, maxLength) ?? '',
    ),
    v.metadata({ maxLength }),
  );

export const oneOf = <const Choices extends readonly string[]>(choices: Choices) =>
  v.picklist(choices, `must be ${choices.length > 1 ? 'one of ' : ''}${choices.join(', ')}`);

export const quoted = (name: string): string => JSON.stringify(name.length > 60 ? `${name.slice(0, 60)}…` : name);
