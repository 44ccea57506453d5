import { keyId } from '../../lib/idempotency/core/record.js';
import { idempotent } from '../../lib/idempotency/index.js';
import { LambdaFunction } from './lambda.js';
import { HOUR, MINUTE, SECOND } from './scheduler.js';

const STEPS = ['reserve', 'charge', 'book', 'email'];
const RETRYABLE = ['idempotency_key_in_use', 'store_unavailable', 'timed_out'];
const EXPECTED_ERRORS = ['ServiceDown', 'DeadlineError', 'TimeoutError'];

/**
 * Promise 8, on the library alone: messages are delivered again and again to a handler of four steps and two writes.
 * An invocation handles its messages at once, so that their puts go out in batches.
 */
export async function playSteps(world) {
  const { scheduler, random } = world;
  world.healedAtMs = world.nowMs + random.pick([MINUTE, HOUR, 30 * HOUR]);
  const messages = Array.from({ length: random.pick([1, 3, 4]) }, (_, id) => new Message(world, `${id}`));
  world.dynamoDB.onWrite = (changes) => {
    for (const message of messages) message.onWrite(changes);
  };

  const lambda = new LambdaFunction(world, 'book', 10 * SECOND, () => {
    const options = { name: 'book', key: ({ id }) => id, tableName: 'keys', onOutcome() {} };
    const book = idempotent(({ id }, operation) => messages[id].handle(operation), options);
    return (batch, context) => Promise.allSettled(batch.map(({ id }) => book({ id }, context)));
  });

  async function deliver(_, copy) {
    await scheduler.sleep(copy * world.someTimeMs(SECOND, 15 * SECOND));
    const batch = messages.filter(({ isDone }) => !isDone || random.chance(0.5));
    function onResponse(endings) {
      for (const [index, message] of batch.entries()) message.onEnding(endings[index]);
    }
    await lambda.invoke(batch, { onResponse });
  }

  const isDone = () => messages.every((message) => message.isDone);
  for (let deliveries = 1; !isDone(); deliveries++) {
    const mustPass = world.nowMs > world.healedAtMs + 12 * MINUTE;
    await Promise.all(Array.from({ length: mustPass ? 1 : random.pick([1, 2, 3]) }, deliver));
    world.require(isDone() || !mustPass, 'stuck key', () => 'the steps do not finish');
    if (mustPass) break;
    await scheduler.sleep(random.between(0, SECOND * 3 ** Math.min(deliveries, 7)));
    if (random.chance(0.9)) continue;
    // Unfinished steps must outlive the TTL. A commit need not, so one that is on its way gets time to land.
    await scheduler.sleep(3 * MINUTE);
    if (messages.every(({ commits }) => commits === 0)) await scheduler.sleep(25 * HOUR);
  }
  // Attempts that were paused wake up, and find that they are too late.
  await scheduler.sleep(10 * MINUTE);
  const keys = messages.flatMap(({ steps }) => steps).flatMap(({ key }) => key ?? []);
  world.require(new Set(keys).size === keys.length, 'step key', () => 'two steps share one');
}

class Message {
  commits = 0;
  isDone = false;

  constructor(world, id) {
    const { random } = world;
    Object.assign(this, { world, id, pk: keyId('function:book', '', id) });
    // Long results move out of the key's record, and a commit with no writes can join a batch.
    const padding = random.pick(['', '', '', '.'.repeat(1100)]);
    this.steps = STEPS.map((name) => new Step(world, `${name} ${id}`, random.chance(0.2), padding));
    this.entries = random.pick([['debit', 'credit'], ['debit', 'credit'], []]);
  }

  async handle(operation) {
    const results = [];
    for (const step of this.steps) results.push((await step.runIn(operation)).replace(/\.+$/, ''));
    for (const sk of this.entries) operation.write({ Put: { TableName: 'payments', Item: { pk: this.pk, sk } } });
    return results.join();
  }

  onWrite(changes) {
    const { world, pk, entries } = this;
    const own = changes.filter(({ item }) => item.pk === pk);
    const written = own.filter(({ tableName }) => tableName === 'payments').length;
    const isCommit = own.some(({ item }) => item.state === 'completed');
    world.require(written === (isCommit ? entries.length : 0), 'torn commit', () => `${written} entries were written`);
    if (isCommit) world.require(++this.commits === 1, 'repeated commit', () => `${this.id} was committed twice`);
  }

  onEnding({ value: result, reason: error }) {
    const { world, id } = this;
    this.result ??= result;
    const isSame = !result || (result === this.result && result.startsWith(`reserve ${id}`));
    world.require(isSame, 'changed response', () => `${id} gave ${this.result} and ${result}`);
    world.require(!result || this.commits > 0, 'false response', () => 'a result came before its commit');
    const isUncertain = error?.code === 'idempotency_outcome_unknown' && this.steps.some((step) => step.isUncertain);
    const isExpected = !error || isUncertain || RETRYABLE.includes(error.code) || EXPECTED_ERRORS.includes(error.name);
    world.require(isExpected, 'unexpected error', () => `${error.code} ${error.stack}`);
    if (result || isUncertain) this.isDone = true;
  }
}

/** A call to another service, which gives a new result each time that it runs. */
class Step {
  runs = 0;

  constructor(world, name, atMostOnce, padding) {
    Object.assign(this, { world, name, atMostOnce, padding });
  }

  /** Only a step that may not run twice can leave its operation unknown. */
  get isUncertain() {
    return this.atMostOnce && this.wasReached;
  }

  async runIn(operation) {
    const { world, name, atMostOnce } = this;
    this.wasReached = true;
    const result = await operation.step(name, (key) => this.#run(key, operation), { atMostOnce });
    this.result ??= result;
    this.finishedInAttempt ??= operation.attempt;
    world.require(result === this.result, 'repeated step', () => `${name} gave ${this.result}, and then ${result}`);
    return result;
  }

  async #run(key, operation) {
    const { world, name } = this;
    const actor = world.scheduler.current;
    const result = `${name} ${++this.runs}`;
    world.trace(() => `${actor.name}: runs ${result} in attempt ${operation.attempt}`);
    world.count(operation.attempt > 1 ? 'stepsInLaterAttempts' : 'steps');
    // An earlier attempt that was paused cannot know that its successor has finished the step.
    const isRepeat = this.atMostOnce ? this.runs > 1 : operation.attempt > this.finishedInAttempt;
    world.require(!isRepeat, 'repeated step', () => `${name} ran again in attempt ${operation.attempt}`);
    this.key ??= key;
    world.require(key === this.key, 'step key', () => `${name} got ${this.key}, and then ${key}`);

    const fault = world.meetsFault() ? world.random.pick(['crash', 'throw', 'slow']) : undefined;
    if (fault === 'crash') actor.kill();
    // Steps that take equally long end in one turn of the event loop.
    await new Promise((resolve) => setTimeout(resolve, fault === 'slow' ? world.random.between(1, MINUTE) : 300));
    if (fault === 'throw') throw Object.assign(new Error('The service is down.'), { name: 'ServiceDown' });
    return result + this.padding;
  }
}
