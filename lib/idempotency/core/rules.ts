export type Rule = readonly [expected: string, accepts: (value: unknown, options: object) => boolean];

export const isText = (value: unknown): value is string => typeof value === 'string' && value.trim() !== '';
export const TEXT: Rule = ['a non-empty string', isText];
export const FLAG: Rule = ['true or false', (value) => typeof value === 'boolean'];
export const FUNCTION: Rule = ['a function', (value) => typeof value === 'function'];

export const between = (min: number, max: number): Rule => [
  `a whole number from ${min} to ${max}`,
  (value) => typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max,
];

/** Throws for an unknown or a bad option, so that a mistake fails at start-up. */
export function checkOptions(caller: string, options: object, rules: Readonly<Record<string, Rule>>): void {
  for (const [name, value] of Object.entries(options)) {
    const rule = Object.hasOwn(rules, name) ? rules[name] : undefined;
    if (!rule) {
      throw new TypeError(`${caller}: there is no option "${name}". The options are ${Object.keys(rules).join(', ')}.`);
    }
    const [expected, accepts] = rule;
    if (value !== undefined && !accepts(value, options))
      throw new TypeError(`${caller}: option "${name}" must be ${expected}.`);
  }
}
