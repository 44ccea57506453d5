import { marshall } from '@aws-sdk/util-dynamodb';
import { holds, invalid, updated } from './expressions.js';
import { MemoryTable } from './memory-table.js';
import { requestOf } from './statements.js';

const failure = (name, members) => Object.assign(new Error(name), { name, $metadata: {}, ...members });

/** What the document client keeps of a value on its way to DynamoDB or back. */
export function copy(value) {
  if (value === null || ['string', 'boolean'].includes(typeof value)) return value;
  if (typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  if (Array.isArray(value)) return value.filter((element) => element !== undefined).map(copy);
  if (value instanceof Uint8Array) return new Uint8Array(value);
  if (value instanceof Set && value.size > 0) return new Set(value);
  if (value.constructor !== Object) throw new Error(`DynamoDB cannot store ${value}.`);
  const result = {};
  for (const name in value) if (value[name] !== undefined) result[name] = copy(value[name]);
  return result;
}

/** The actions of a write, each as `[verb, request]`. A read has none. */
export function actionsOf(input) {
  if (input.TransactItems) return input.TransactItems.map((action) => Object.entries(action)[0]);
  if (input.Item) return [['Put', input]];
  return input.UpdateExpression ? [['Update', input]] : [];
}

/** DynamoDB's document client in memory, for speed. stand-in.test.ts holds it to DynamoDB Local. */
export class MemoryDynamoDB {
  /** How long indexes, and reads that are not consistent, lag behind a write. */
  lagMs = 0;
  onWrite = () => {};

  constructor(shapes, now = () => Date.now()) {
    this.now = now;
    this.createdAt = new Date(now());
    this.tables = Object.fromEntries(Object.entries(shapes).map(([name, shape]) => [name, new MemoryTable(shape)]));
  }

  async send({ input }) {
    return this.execute(input);
  }

  execute(input, writer, isThrottled = () => false) {
    if (input.Statements) return this.executeEach(input.Statements, writer, isThrottled);
    const actions = actionsOf(input);
    if (actions.length > 0) return this.write(actions, Boolean(input.TransactItems), writer);
    for (const table of Object.values(this.tables)) table.catchUp(this.now() - this.lagMs);
    if (input.RequestItems) return this.getMany(input.RequestItems);
    const table = this.tables[input.TableName];
    if (input.Key) return copy({ Item: table.get(input.Key, input.ConsistentRead) });
    const isDescribeTable = Object.keys(input).length === 1;
    return isDescribeTable ? { Table: { CreationDateTime: this.createdAt } } : copy(table.list(input));
  }

  /** Each statement of a batch passes or fails by itself. */
  executeEach(statements, writer, isThrottled) {
    const requests = statements.map(requestOf);
    const distinct = new Set(requests.map(({ request }) => (request.Key ?? request.Item).pk)).size;
    if (distinct !== requests.length || distinct > 25) throw invalid('A batch takes up to 25 distinct items.');
    const Responses = requests.map(({ request, code }) => {
      if (isThrottled()) return { Error: { Code: 'ThrottlingError' } };
      try {
        return this.execute(request, writer);
      } catch (error) {
        if (error.name !== 'ConditionalCheckFailedException') throw error;
        return { Error: { Code: code } };
      }
    });
    return { Responses };
  }

  getMany(requests) {
    const found = ([name, { Keys, ConsistentRead }]) => {
      const table = this.tables[name];
      const distinct = new Set(Keys.map((key) => table.idOf(key))).size;
      if (distinct !== Keys.length || distinct > 100) throw invalid('A batch takes up to 100 distinct keys.');
      return [name, Keys.flatMap((key) => table.get(key, ConsistentRead) ?? [])];
    };
    return { Responses: copy(Object.fromEntries(Object.entries(requests).map(found))) };
  }

  write(actions, isTransaction, writer) {
    const plans = actions.map(([verb, request]) => this.plan(verb, request));
    const distinct = new Set(plans.map(({ tableName, id }) => `${tableName} ${id}`)).size;
    if (distinct !== plans.length || distinct > 100) throw invalid('A transaction takes up to 100 distinct items.');
    const CancellationReasons = plans.map(({ reason }) => reason);
    if (CancellationReasons.some(({ Code }) => Code !== 'None')) {
      if (isTransaction) throw failure('TransactionCanceledException', { CancellationReasons });
      throw failure('ConditionalCheckFailedException', { Item: CancellationReasons[0].Item });
    }
    const changes = plans.filter(({ item, old }) => item !== old);
    this.onWrite(changes, writer);
    for (const { tableName, id, item } of changes) this.tables[tableName].set(id, item, this.now());
    return {};
  }

  plan(verb, request) {
    const { TableName: tableName, Item, Key = Item } = request;
    const id = this.tables[tableName].idOf(Key);
    const old = this.tables[tableName].items.get(id);
    if (!holds(request.ConditionExpression, old, request)) {
      const isShown = old && request.ReturnValuesOnConditionCheckFailure === 'ALL_OLD';
      // The document client leaves the items in errors marshalled.
      return { tableName, id, reason: { Code: 'ConditionalCheckFailed', Item: isShown ? marshall(old) : undefined } };
    }
    const next = {
      Put: () => copy(Item),
      Update: () => copy(updated(old ?? Key, request)),
      Delete: () => undefined,
      ConditionCheck: () => old,
    };
    return { tableName, id, old, item: next[verb](), reason: { Code: 'None' } };
  }

  /** What DynamoDB's TTL sweeper does, some time after the expiry. */
  deleteExpired() {
    for (const table of Object.values(this.tables)) {
      for (const [id, item] of table.items) {
        if (item[table.shape.timeToLiveAttribute] * 1000 < this.now()) table.set(id, undefined, this.now());
      }
    }
  }
}
