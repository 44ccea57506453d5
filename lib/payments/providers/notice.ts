import type { Kind, ProviderObject } from '../domain/provider-objects.js';

/** What an event says has changed at the provider. */
export type Notice =
  /** The object as it was at some time. Events come in any order, so it may have changed since. */
  | { readonly kind: 'snapshot'; readonly object: ProviderObject }
  /** `requestKey` is the idempotency key of the request that made the change, if a request did. */
  | {
      readonly kind: 'thin';
      readonly objectKind: Kind;
      readonly providerId: string;
      readonly requestKey?: string;
      readonly isSuccess: boolean;
    }
  /** The payment has a refund that the event does not name. */
  | { readonly kind: 'refunded'; readonly paymentProviderId: string };
