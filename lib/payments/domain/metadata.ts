import * as v from 'valibot';
import { LABEL_PREFIX, LABELS_PER_OBJECT, MAX_METADATA_NAMES } from './labels.js';
import { faultOfText, quoted } from './validation.js';

const NAME_LENGTH = 40;
const VALUE_LENGTH = 500;

type Owner = keyof typeof LABELS_PER_OBJECT;

const maxNamesOf = (owner: Owner): number => MAX_METADATA_NAMES - LABELS_PER_OBJECT[owner];

export function faultBesideReference(
  owner: Owner,
  { reference, metadata }: { reference?: string; metadata?: object | null },
): string | undefined {
  const isFull = reference && Object.keys(metadata ?? {}).length === maxNamesOf(owner);
  return isFull ? `metadata: must have at most ${maxNamesOf(owner) - 1} names beside a reference.` : undefined;
}

function faultOfMetadata(metadata: unknown, names: number): string | undefined {
  if (!(metadata instanceof Object) || Object.getPrototypeOf(metadata) !== Object.prototype) {
    return 'must be an object of strings';
  }
  const entries = Object.entries(metadata);
  if (entries.length > names) return `must have at most ${names} names`;
  for (const [name, value] of entries) {
    const nameFault = /^$|[[\]]/.test(name)
      ? 'must not be empty or hold square brackets'
      : faultOfText(name, NAME_LENGTH);
    if (nameFault) return `the name ${quoted(name)} ${nameFault}`;
    if (name === '__proto__' || name.toLowerCase().startsWith(LABEL_PREFIX)) {
      return `the name ${quoted(name)} is reserved`;
    }
    const valueFault = typeof value === 'string' ? faultOfText(value, VALUE_LENGTH) : 'must be a string';
    if (valueFault) return `the value of ${quoted(name)} ${valueFault}`;
  }
  return undefined;
}

// Not `v.record`, which silently drops names such as `constructor`.
export const metadataSchemaOf = (owner: Owner) =>
  v.pipe(
    v.custom<Record<string, string>>(
      (value) => faultOfMetadata(value, maxNamesOf(owner)) === undefined,
      ({ input }) => faultOfMetadata(input, maxNamesOf(owner)) ?? '',
    ),
    v.metadata({
      type: 'object',
      maxProperties: maxNamesOf(owner),
      propertyNames: { minLength: 1, maxLength: NAME_LENGTH, pattern: '^[^\\[\\]]*$' },
      additionalProperties: { type: 'string', maxLength: VALUE_LENGTH },
    }),
    v.description(
      `Names may not start with ${LABEL_PREFIX}. An empty value is left out, as at Stripe. A reference takes the place of one name.`,
    ),
  );
