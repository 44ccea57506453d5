import { expand, invalid, missing, reply, stripeError } from './stripe-replies.js';

const RESOURCES = {
  payment_intents: { list: 'intents', object: 'payment_intent', filters: ['customer'] },
  refunds: { list: 'refunds', object: 'refund', filters: ['payment_intent', 'charge'] },
  disputes: { list: 'disputes', object: 'dispute', filters: ['payment_intent', 'charge'] },
  balance_transactions: {
    list: 'balanceTransactions',
    object: 'balance_transaction',
    filters: ['source', 'type', 'currency'],
  },
  charges: { object: 'charge' },
};

export function read(ledger, resource, id, query) {
  const { list, object, filters } = Object.hasOwn(RESOURCES, resource) ? RESOURCES[resource] : {};
  if (!(id ? object : list)) return stripeError(404, { message: 'Unrecognized request URL.' });
  if (!id) return expand(readList(ledger, list, filters, query), query, ledger);
  const found = ledger.byId.get(id);
  return found?.object === object ? expand(reply(200, found), query, ledger) : missing('id', id, 404);
}

function readList(ledger, list, filters, query) {
  const { byId, customers } = ledger;
  const known = { starting_after: byId, payment_intent: byId, charge: byId, customer: customers };
  for (const [name, value] of query) {
    if (/^(created\[(gte?|lte?)\]|limit|expand\[\d*\])$/.test(name)) continue;
    if (name !== 'starting_after' && !filters.includes(name))
      return invalid(name, 'Unknown parameter.', 'parameter_unknown');
    if (known[name] && !known[name].has(value)) return missing(name, value);
  }
  const limit = Number(query.get('limit') ?? 10);
  if (!(limit >= 1 && limit <= 100)) return invalid('limit', 'The limit must be from 1 to 100.');
  const page = ledger.page((byId.get(query.get('payment_intent')) ?? ledger)[list], {
    from: Number(query.get('created[gte]') ?? Number(query.get('created[gt]') ?? -1) + 1),
    to: Number(query.get('created[lte]') ?? (query.get('created[lt]') ?? Infinity) - 1),
    after: byId.get(query.get('starting_after')),
    matches: (object) => filters.every((name) => !query.has(name) || object[name] === query.get(name)),
    limit,
  });
  return reply(200, page);
}
