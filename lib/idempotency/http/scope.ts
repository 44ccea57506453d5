/** The `name` that stands for having none, with which a service keeps the keys that it stored without one. */
export const UNNAMED = '(unnamed)';

/** The scope of a service's keys in `keyId`. */
export const httpScopeOf = (name = UNNAMED): string => (name === UNNAMED ? 'http' : `http:${name}`);
