import { TABLES } from '../../lib/api/contract/definition.js';
import { running } from './edges.js';
import { MemoryDynamoDB } from './memory-dynamodb.js';
import { seededRandom } from './random.js';
import { Scheduler, SECOND } from './scheduler.js';

export const SHAPES = { keys: TABLES.keys, payments: TABLES.payments };

/** One schedule's time, chance and store, and the promises that it has seen broken. */
export class World {
  scheduler = new Scheduler();
  dynamoDB = new MemoryDynamoDB(SHAPES, () => this.scheduler.nowMs);
  /** The chance that a call meets a fault. */
  faultRate = 0;
  healedAtMs = 0;
  maxSkewMs = 0;
  /** The calls to Stripe that a race is about. Those meet much trouble, and everyone acts within a minute or two. */
  race = undefined;
  violations = [];

  constructor(seed, { counts = {}, isTraced = false, onStoreCall } = {}) {
    Object.assign(this, { seed, counts, isTraced, onStoreCall, random: seededRandom(seed) });
  }

  get nowMs() {
    return this.scheduler.nowMs;
  }

  get isFaulty() {
    return this.nowMs < this.healedAtMs;
  }

  meetsFault() {
    return this.isFaulty && this.random.chance(this.faultRate);
  }

  /** A random delay, up to one of these limits. */
  someTimeMs(...limitsMs) {
    const { random, race } = this;
    return random.between(1, race ? random.pick([5 * SECOND, 50 * SECOND, 50 * SECOND]) : random.pick(limitsMs));
  }

  run(story) {
    running.world = this;
    return this.scheduler.run(story, this.random);
  }

  count(name, amount = 1) {
    this.counts[name] = (this.counts[name] ?? 0) + amount;
  }

  trace(describe) {
    if (this.isTraced) console.log(new Date(this.nowMs).toISOString().slice(8, -1), describe());
  }

  require(holds, promise, describe) {
    if (holds) return;
    this.violations.push(`${promise}: ${describe()}`);
    this.trace(() => `BROKEN ${this.violations.at(-1)}`);
  }
}
