import { TABLES } from '../../lib/api/contract/definition.js';

const sum = (values) => values.reduce((total, value) => total + value, 0);
const sizeOfItem = (item) => sum(Object.entries(item).map(([name, value]) => Buffer.byteLength(name) + sizeOf(value)));

/** The size of a value in DynamoDB's wire format, by the rules in AWS's guide. */
function sizeOf({ S, N, B, L, M }) {
  if (S !== undefined) return Buffer.byteLength(S);
  if (N !== undefined) return 1 + Math.ceil(N.replace(/\D/g, '').replace(/^0+|0+$/g, '').length / 2);
  if (B !== undefined) return Buffer.byteLength(B, 'base64');
  if (L) return 3 + sum(L.map((value) => 1 + sizeOf(value)));
  if (M) return 3 + Object.keys(M).length + sizeOfItem(M);
  return 1;
}

const unitsOf = (item) => (item ? Math.ceil(sizeOfItem(item) / 1024) : 0);
const keyIn = ({ partitionKey, sortKey }, item) =>
  item?.[partitionKey] && JSON.stringify([item[partitionKey], item[sortKey]]);

/** An entry that moves within an index is deleted and written again. A keys-only entry that stays costs nothing. */
function indexUnitsOf(index, before, after) {
  const [from, to] = [before, after].map((item) => keyIn(index, item));
  const [removed, added] = [from && before, to && after].map((item) => (item && index.isKeysOnly ? 1 : unitsOf(item)));
  if (from !== to) return removed + added;
  return index.isKeysOnly ? 0 : Math.max(removed, added);
}

/** What these DynamoDB calls would be billed. Every read here is of less than 4 KB, and so one unit at most. */
export function capacityOf(calls) {
  const stored = new Map();
  // A transaction doubles the cost of the item, but not of its copies in indexes.
  function writeUnitsOf({ TableName, Item }, factor) {
    const { indexes = [], ...table } = TABLES[TableName] ?? { partitionKey: 'pk', sortKey: 'sk' };
    const key = TableName + keyIn(table, Item);
    const before = stored.get(key);
    stored.set(key, Item);
    const indexUnits = sum(indexes.map((index) => indexUnitsOf(index, before, Item)));
    return factor * Math.max(unitsOf(before), unitsOf(Item)) + indexUnits;
  }

  const puts = calls.flatMap(({ body }) => {
    const input = JSON.parse(body);
    if (input.TransactItems) return input.TransactItems.map(({ Put }) => [Put, 2]);
    return input.Item ? [[input, 1]] : [];
  });
  return {
    writeUnits: sum(puts.map(([put, factor]) => writeUnitsOf(put, factor))),
    readUnits: calls.filter(({ headers }) => !/PutItem|TransactWrite/.test(headers['x-amz-target'])).length,
    itemBytes: puts.map(([{ Item }]) => sizeOfItem(Item)),
  };
}
