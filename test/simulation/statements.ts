// The PartiQL statements of a batch, as the plain requests that do the same. Any other form is an error.

/** Gives the request, and the code that the statement reports if the request's condition fails. */
export function requestOf({ Statement, Parameters, ConsistentRead }) {
  const [, verb, TableName, rest] = /^(INSERT INTO|SELECT \* FROM|UPDATE) "(\w+)" (.*)$/.exec(Statement) ?? [];
  if (verb === 'INSERT INTO') {
    const Item = Object.fromEntries([...rest.matchAll(/'(\w+)': \?/g)].map(([, name], at) => [name, Parameters[at]]));
    return { request: { TableName, Item, ConditionExpression: 'attribute_not_exists(pk)' }, code: 'DuplicateItem' };
  }
  if (verb === 'SELECT * FROM' && rest === 'WHERE pk = ?') {
    return { request: { TableName, Key: { pk: Parameters[0] }, ConsistentRead } };
  }
  if (verb !== 'UPDATE') throw new Error(`The stand-in does not know "${Statement}".`);

  let count = 0;
  const [UpdateExpression, ConditionExpression] = rest
    .replace(/"(\w+)" IS MISSING/g, 'attribute_not_exists($1)')
    .replace(/"|\?/g, (mark) => (mark === '?' ? `:${count++}` : ''))
    .split(' WHERE ');
  const ExpressionAttributeValues = Object.fromEntries(Parameters.map((value, at) => [`:${at}`, value]));
  const Key = { pk: ExpressionAttributeValues[/^pk = (:\d+)/.exec(ConditionExpression)[1]] };
  const request = { TableName, Key, UpdateExpression, ConditionExpression, ExpressionAttributeValues };
  return { request, code: 'ConditionalCheckFailed' };
}
