import { randomBytes } from 'node:crypto';
import { parse, splitNumber } from 'lossless-json';

/** A JSON number that a double would change, such as 9007199254740993. */
export class ExactNumber {
  constructor(readonly text: string) {}
}

/**
 * Parses JSON without rounding any number. Throws a `SyntaxError` for bad JSON and for a member given twice with
 * different values, and a `RangeError` for nesting that exhausts the stack.
 */
export const parseExactJson = (text: string, onNumber?: (literal: string) => void): unknown =>
  parse(text, undefined, (literal) => {
    onNumber?.(literal);
    return parseNumber(literal);
  });

const MAY_HOLD_INEXACT_NUMBER = /(?:^|[:,[])\s*-?\d(?:[\d.]{15}|[\d.]*[eE])/;
const LONG_NUMBER = /-?\d(?:[\d.]{15}|[\d.]*[eE])[\d.eE+-]*/y;
// The exact parser takes over 30 bytes of memory for each character of a string.
const MAX_EXACT_LENGTH = 2 ** 20;
// Random, so that no document can hold it. V8 parses all copies of a string this short into one.
const NUMBER_MARKER = randomBytes(7).toString('base64url');

/** The same numbers as `parseExactJson`, but `JSON.parse` does the parsing: it is far faster on long strings. */
export function parseJson(text: string): unknown {
  if (!MAY_HOLD_INEXACT_NUMBER.test(text)) return JSON.parse(text);
  // Throws for a malformed number, which a marker would hide, and for a heap of them that is no JSON at all.
  JSON.parse(text);
  const { marked, membersInText } = markInexactNumbers(text);
  let membersParsed = 0;

  function restore(value: unknown): unknown {
    if (typeof value !== 'object' || value === null) return value;
    const isArray = Array.isArray(value);
    if (isArray && value[0] === NUMBER_MARKER) return new ExactNumber(value[1]);
    for (const name of isArray ? value.keys() : Object.keys(value)) {
      if (!isArray) membersParsed++;
      const restored = restore(Reflect.get(value, name));
      if (restored instanceof ExactNumber) Reflect.set(value, name, restored);
    }
    return value;
  }
  const value = restore(JSON.parse(marked));
  // A member was given twice. Stored fingerprints depend on how the exact parser judges that.
  if (membersParsed === membersInText) return value;
  if (text.length > MAX_EXACT_LENGTH) throw new SyntaxError('A member is given twice.');
  return parseExactJson(text);
}

/** About how many values parsing would make, found without making any. */
export function countValues(text: string): number {
  let count = 0;
  for (let index = 0; index < text.length; index++) {
    const character = text[index];
    if (character === '"') index = closingQuoteOf(text, index);
    else if (character === ',' || character === '[' || character === '{') count++;
  }
  return count;
}

/** Replaces each number that a double would change with `[marker, digits]`, which is valid wherever a number is. */
function markInexactNumbers(text: string): { marked: string; membersInText: number } {
  let marked = '';
  let copiedUpTo = 0;
  let membersInText = 0;
  for (let index = 0; index < text.length; index++) {
    const character = text.charAt(index);
    if (character === '"') index = closingQuoteOf(text, index);
    else if (character === ':') membersInText++;
    else if (character === '-' || (character >= '0' && character <= '9')) {
      LONG_NUMBER.lastIndex = index;
      const literal = LONG_NUMBER.exec(text)?.[0];
      if (literal === undefined) continue;
      const number = parseNumber(literal);
      if (number instanceof ExactNumber) {
        marked += text.slice(copiedUpTo, index) + JSON.stringify([NUMBER_MARKER, number.text]);
        copiedUpTo = index + literal.length;
      }
      index += literal.length - 1;
    }
  }
  return { marked: marked + text.slice(copiedUpTo), membersInText };
}

function closingQuoteOf(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); quote >= 0; quote = text.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (text[quote - backslashes - 1] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote;
  }
  return text.length;
}

function parseNumber(literal: string): number | ExactNumber {
  const number = Number(literal);
  if (String(number) === literal) return number;
  const exact = normalized(literal);
  return Number.isFinite(number) && normalized(String(number)) === exact ? number : new ExactNumber(exact);
}

function normalized(literal: string): string {
  const { sign, digits, exponent } = splitNumber(literal);
  return Number.isSafeInteger(exponent) ? `${sign}0.${digits}e${exponent + 1}` : literal;
}

/** Whether arrays and objects are nested more than `depth` deep. */
export function isDeeperThan(depth: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null || value instanceof ExactNumber) return false;
  return depth === 0 || Object.values(value).some((member) => isDeeperThan(depth - 1, member));
}
