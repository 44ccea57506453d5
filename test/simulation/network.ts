import { actionsOf } from './memory-dynamodb.js';

const SDK_ATTEMPTS = 4;
const SDK_TIMEOUT_MS = 3000;
const LONGEST_DELAY_MS = 60_000;

export const FAULTS = [
  'crashBefore',
  'crashAfter',
  'pause',
  'dropRequest',
  'dropReply',
  'delayRequest',
  'delayReply',
  'repeat',
  'serviceError',
];

/**
 * Carries one call of `actor`, with whatever fault the dice choose. `serve` runs at the far end, and passes the result
 * to its second argument. `respond` gets that result, or nothing if the connection broke.
 */
export function carry(world, actor, { describe, serve, respond, fault = pickFault(world) }) {
  const { scheduler, random } = world;
  const { machine } = actor;
  const travelMs = (isDelayed) => random.between(1, isDelayed ? LONGEST_DELAY_MS : 20);
  world.count(fault ?? 'cleanCalls');
  world.trace(() => `${actor.name}: ${describe()}${fault ? ` [${fault}]` : ''}`);

  if (fault === 'crashBefore') return actor.kill();
  if (fault === 'dropRequest') return scheduler.after(travelMs(), respond, actor);
  if (fault === 'pause') {
    const pauseMs = random.between(1, LONGEST_DELAY_MS);
    machine.pausedUntilMs = scheduler.nowMs + pauseMs;
    // A paused machine may not even see that time has passed.
    if (random.chance(0.5)) {
      scheduler.after(0, () => (machine.skewMs = Math.max(machine.skewMs - pauseMs, -world.maxSkewMs)));
    }
  }
  if (fault === 'repeat') scheduler.after(20 + travelMs(true), () => serve(false, () => {}));
  return scheduler.after(travelMs(fault === 'delayRequest'), () =>
    serve(fault === 'serviceError', (result) => {
      if (fault === 'crashAfter') return actor.kill();
      const deliver = () => respond(fault === 'dropReply' ? undefined : result);
      return scheduler.after(travelMs(fault === 'delayReply'), deliver, actor);
    }),
  );
}

export const pickFault = (world) => (world.meetsFault() ? world.random.pick(FAULTS) : undefined);

/** Stands where the SDK's client does, and resends as it does: the same write, with the same transaction token. */
export function callDynamoDB(world, input) {
  const { scheduler, dynamoDB } = world;
  const actor = scheduler.current;
  let tokenIsSpent = false;

  function serve(isRefused, reply) {
    if (tokenIsSpent) return reply({ output: {} });
    if (isRefused) return reply({ error: conflictFor(input) });
    let result;
    try {
      result = { output: dynamoDB.execute(input, actor, () => world.meetsFault()) };
      if (input.Statements) world.count('batches');
      tokenIsSpent = Boolean(input.TransactItems);
    } catch (error) {
      const isCondition = /^(ConditionalCheckFailed|TransactionCanceled)/.test(error.name);
      world.require(isCondition, 'unexpected error', () => `DynamoDB refused ${JSON.stringify(input)}: ${error}`);
      world.trace(() => `  ${actor.name}: ${error.name}`);
      result = { error };
    }
    world.onStoreCall?.(input, result.error);
    return reply(result);
  }

  return new Promise((resolve, reject) => {
    (function attempt(number) {
      let isOver = false;
      const respond = (result) => {
        if (isOver) return;
        isOver = true;
        scheduler.cancel(timer);
        if (result?.output) resolve(result.output);
        else if (result?.error) reject(result.error);
        else if (number < SDK_ATTEMPTS) attempt(number + 1);
        else reject(Object.assign(new Error('socket hang up'), { name: 'TimeoutError', $metadata: {} }));
      };
      const timer = scheduler.after(SDK_TIMEOUT_MS, respond, actor);
      carry(world, actor, { describe: () => describeCall(input), serve, respond });
    })(1);
  });
}

function describeCall(input) {
  if (input.Statements) return input.Statements.map(({ Statement }) => Statement.split(' ')[0]).join(' + ');
  const writes = actionsOf(input).map(([, { TableName, Item, Key = Item }]) =>
    [TableName, Key.sk, Key.state, Key.status].filter(Boolean).join(' '),
  );
  const place = input.Key?.sk ?? Object.values(input.ExpressionAttributeValues ?? {});
  return writes.length > 0 ? `write ${writes.join(' + ')}` : `read ${input.TableName ?? 'a batch'} ${place}`;
}

function conflictFor(input) {
  const { TransactItems } = input;
  const lone = actionsOf(input).length > 0 ? 'TransactionConflictException' : 'InternalServerError';
  const name = TransactItems ? 'TransactionCanceledException' : lone;
  const CancellationReasons = TransactItems?.map(() => ({ Code: 'TransactionConflict' }));
  return Object.assign(new Error(name), { name, CancellationReasons, $metadata: {} });
}
