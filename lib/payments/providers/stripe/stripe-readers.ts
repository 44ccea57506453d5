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
    get: async (id) =>
      fromIntent(
        await withLedger('latest_charge.balance_transaction', (expand) => paymentIntents.retrieve(id, { expand })),
      ),
    list: async (query) => toPage(await paymentIntents.list(paging(query)), fromIntent),
  },
  refund: {
    get: async (id) =>
      fromRefund(await withLedger('failure_balance_transaction', (expand) => refunds.retrieve(id, { expand }))),
    list: async (query) =>
      toPage(
        await withLedger('data.failure_balance_transaction', (expand) =>
          refunds.list({ ...paging(query), ...ofPayment(query, expand) }),
        ),
        fromRefund,
      ),
  },
  dispute: {
    get: async (id) => fromDispute(await disputes.retrieve(id)),
    list: async (query) => toPage(await disputes.list({ ...paging(query), ...ofPayment(query) }), fromDispute),
  },
});

function paging({ fromMs, toMs, after }: ListQuery<Kind>) {
  const seconds = (timeMs: number | undefined) => (timeMs === undefined ? undefined : Math.floor(timeMs / 1000));
  return { created: { gte: seconds(fromMs), lte: seconds(toMs) }, starting_after: after, limit: PAGE_SIZE };
}

const ofPayment = ({ paymentProviderId }: ListQuery<Kind>, expand: string[] = []) =>
  paymentProviderId ? { payment_intent: paymentProviderId, expand } : { expand: ['data.payment_intent', ...expand] };

/** The ledger entry tells when money moved. A restricted key may not be allowed to read it, and that must stop no payment. */
const withLedger = <Reply>(path: string, read: (expand: string[]) => Promise<Reply>): Promise<Reply> =>
  read([path]).catch((error) => (error.statusCode === 403 ? read([]) : Promise.reject(error)));

function toPage<Listed extends { id: string }, Ours>(page: Stripe.ApiList<Listed>, convert: (object: Listed) => Ours) {
  return {
    objects: page.data.map((object) => convert(object)),
    next: page.has_more ? page.data.at(-1)?.id : undefined,
  };
}
