import type Stripe from 'stripe';
import type { Kind, ProviderObjects } from '../../domain/provider-objects.js';
import type { ListQuery, ProviderPage } from '../provider.js';
import { fromDispute, fromIntent, fromRefund } from './stripe-objects.js';

const PAGE_SIZE = 100;

export type Readers = {
  readonly [Read in Kind]: {
    get(id: string): Promise<ProviderObjects[Read]>;
    list(query: ListQuery<Read>): Promise<ProviderPage<Read>>;
  };
};

export const readersOf = ({ paymentIntents, refunds, disputes }: Stripe['v1']): Readers => ({
  payment: {
    get: (id) =>
      withLedger('latest_charge.balance_transaction', (expand) => paymentIntents.retrieve(id, expand)).then(fromIntent),
    list: async (query) => toPage(await paymentIntents.list(paramsOf(query)), fromIntent),
  },
  refund: {
    get: (id) => withLedger('failure_balance_transaction', (expand) => refunds.retrieve(id, expand)).then(fromRefund),
    async list(query) {
      const list = (expand: Expand) => refunds.list({ ...paramsOf(query), ...expand });
      return toPage(await withLedger('data.failure_balance_transaction', list), fromRefund);
    },
  },
  dispute: {
    get: async (id) => fromDispute(await disputes.retrieve(id)),
    list: async (query) => toPage(await disputes.list(paramsOf(query)), fromDispute),
  },
});

function paramsOf({ fromMs, toMs, after, paymentProviderId }: ListQuery<Kind>) {
  const seconds = (timeMs: number | undefined) => (timeMs === undefined ? undefined : Math.floor(timeMs / 1000));
  const created = { gte: seconds(fromMs), lte: seconds(toMs) };
  return { created, payment_intent: paymentProviderId, starting_after: after, limit: PAGE_SIZE };
}

type Expand = { expand?: string[] };

/** The ledger tells when money moved. A restricted key may not be allowed to read it, which must stop no payment. */
const withLedger = <Reply>(path: string, read: (expand: Expand) => Promise<Reply>): Promise<Reply> =>
  read({ expand: [path] }).catch((error) => (error.statusCode === 403 ? read({}) : Promise.reject(error)));

function toPage<Theirs extends { id: string }, Ours>(page: Stripe.ApiList<Theirs>, convert: (object: Theirs) => Ours) {
  return { objects: page.data.map(convert), next: page.has_more ? page.data.at(-1)?.id : undefined };
}
