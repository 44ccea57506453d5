import { actionsOf } from './memory-dynamodb.js';
import { runSchedule } from './schedule.js';

const JOBS = {
  /** Runs a range of seeds, until `maxFailures` of them have broken a promise. */
  async schedules({ firstSeed, lastSeed, maxFailures = 1, soughtPromise = '', ...options }) {
    const [counts, failures] = [{ schedules: 0 }, []];
    for (let seed = firstSeed; seed <= lastSeed && failures.length < maxFailures; seed++) {
      const violations = await runSchedule(seed, { counts, soughtPromise, ...options }).catch((error) => [error.stack]);
      counts.schedules++;
      if (violations.some((violation) => violation.startsWith(soughtPromise))) failures.push({ seed, violations });
    }
    return { counts, failures };
  },

  /** The DynamoDB requests of each schedule that has an expression, a parameter or an error which no earlier one had. */
  async storeCalls({ lastSeed }) {
    const [schedules, forms] = [[], new Set()];
    for (let seed = 1; seed <= lastSeed; seed++) {
      const inputs = [];
      const known = forms.size;
      const onStoreCall = (input, error) => {
        inputs.push(input);
        forms.add(error?.name);
      };
      await runSchedule(seed, { onStoreCall });
      for (const request of inputs.flatMap((input) => [input, ...actionsOf(input).map(([, action]) => action)])) {
        for (const name in request) forms.add(name.endsWith('Expression') ? request[name] : name);
      }
      for (const { Statement } of inputs.flatMap((input) => input.Statements ?? [])) forms.add(Statement);
      if (forms.size > known) schedules.push(inputs);
    }
    return schedules;
  },
};

const [name, options] = [process.argv[2], JSON.parse(process.argv[3])];
// The library logs each store failure. Stripe's SDK takes a stack trace for every call.
if (!options.isTraced) console.error = () => {};
if (!options.isTraced) Error.stackTraceLimit = 0;
JOBS[name](options).then((result) => process.send(result, () => process.disconnect()));
