/** A value after `JSON.stringify` and `JSON.parse`, which is what the first call returns as well as every repeat. */
export type Stored<Value> = Value extends { toJSON(): infer Json }
  ? Json
  : Value extends object
    ? { [Name in keyof Value]: Stored<Value[Name]> }
    : Value;

// The last is a `Response`, described by its shape so that no library of types is needed.
type Lossy = bigint | ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | { arrayBuffer(): Promise<unknown> };

// Stops at a fixed depth, since a type may be recursive.
type LossyPart<Value, Depth extends unknown[] = []> = 0 extends 1 & Value
  ? never
  : Depth['length'] extends 5
    ? never
    : Value extends Lossy
      ? Value
      : Value extends { toJSON(): unknown }
        ? never
        : Value extends readonly (infer Item)[]
          ? LossyPart<Item, [...Depth, 0]>
          : Value extends object
            ? { [Name in keyof Value]-?: LossyPart<Value[Name], [...Depth, 0]> }[keyof Value]
            : never;

/** Intersected with a function's type, makes it a compile error for the function to return what JSON would lose. */
export type Storable<Value> = [LossyPart<Value>] extends [never]
  ? unknown
  : 'The result is stored as JSON, so it cannot hold a bigint, a Map, a Set or a Response.';

/** Throws for what JSON would lose. JSON has no text for `undefined`, which handlers do return. */
export function toJson(value: unknown): string {
  const json = JSON.stringify(value) ?? '';
  // A Map or a Set comes out as `{}`. Looking for one is slow, so only such a text is looked through.
  if (json.includes('{}')) JSON.stringify(value, refuseCollections);
  return json;
}

export const fromJson = (json: string): unknown => (json === '' ? undefined : JSON.parse(json));

function refuseCollections(_name: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) throw new TypeError('JSON cannot hold a Map or a Set.');
  return value;
}

/** Also throws for an instance of a class. It would come back without the class, by which a serializer hides fields. */
export const toPlainJson = (value: unknown): string => JSON.stringify(value, refuseInstances) ?? '';

function refuseInstances(this: Record<string, object>, name: string, json: unknown): unknown {
  const given = this[name];
  if (typeof json !== 'object' || !given || Array.isArray(given) || Buffer.isBuffer(given) || isPlain(given))
    return json;
  throw new TypeError(
    `The value to save holds an instance of ${given.constructor.name}. JSON would lose its class, and a serializer could then no longer hide its fields. Give plain data, such as { id: entity.id } or instanceToPlain(entity).`,
  );
}

// `Object.prototype` may be that of another realm, as under Jest.
const isPlain = (value: object): boolean => !Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype);

/** A copy that later changes to `value` do not reach. A driver's own classes are kept as they are. */
export function copyOf<Value>(value: Value): Value {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(copyOf) as Value;
  if (Buffer.isBuffer(value)) return Buffer.from(value) as Value;
  if (value instanceof Date || ArrayBuffer.isView(value)) return structuredClone(value);
  if (value instanceof Set) return new Set(copyOf([...value])) as Value;
  if (value instanceof Map) return new Map(copyOf([...value])) as Value;
  if (!isPlain(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, copyOf(member)])) as Value;
}
