import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import {
  createRuntime,
  fromEnvironment,
  type Runtime,
  type Settings,
  servicesFor,
  toEnvironment,
} from '../../api/index.js';
import {
  CLOCK_SKEW_MS,
  type Kind,
  listAll,
  type ProviderPayment,
  SANDBOX_EVENTS,
  SandboxProvider,
  syncFromProvider,
} from '../../payments/index.js';
import { Database } from '../../shared/database.js';
import { Deadline } from '../../shared/deadline.js';
import { localTableName } from './storage.js';

interface Changed {
  readonly kind: Kind;
  readonly providerId: string;
  readonly status: string;
  readonly returnUrl?: string;
}

export type ActionResult =
  | { readonly kind: 'done'; readonly status: string; readonly returnUrl: string | undefined }
  | {
      readonly kind: 'wrongState';
      readonly needs: string;
      readonly status: string;
      readonly returnUrl: string | undefined;
    }
  | { readonly kind: 'unknownPayment' }
  | { readonly kind: 'unknownAction'; readonly actions: readonly string[] };

/** Does in the sandbox what shoppers, banks and time do at a real provider. */
export class SandboxControls {
  private readonly sandbox: SandboxProvider;
  private readonly runtime: Runtime;

  constructor(settings: Settings, client: DynamoDBClient) {
    this.sandbox = new SandboxProvider(new Database(client), localTableName('sandbox'));
    this.runtime = createRuntime(fromEnvironment(toEnvironment(settings)), client);
  }

  find(providerId: string): Promise<ProviderPayment | undefined> {
    return this.sandbox.get('payment', providerId, Deadline.of());
  }

  /** The time may be by another clock, such as a browser's. */
  paymentsSince(timeMs: number): AsyncGenerator<ProviderPayment> {
    return listAll(this.sandbox, { kind: 'payment', fromMs: Math.max(0, timeMs - CLOCK_SKEW_MS) }, Deadline.of());
  }

  /** Changes the sandbox's ledger, and then our records as a webhook would. */
  async act(providerId: string, name: string): Promise<ActionResult> {
    const action = SANDBOX_EVENTS.get(name);
    if (!action) return { kind: 'unknownAction', actions: [...SANDBOX_EVENTS.keys()] };
    const services = servicesFor(this.runtime);
    const changed = await action.run(this.sandbox.ledger, providerId, services.deadline);
    // A second click changes nothing, and may get its response before the first click's change is recorded.
    const object: Changed | undefined = changed ?? (await this.find(providerId));
    if (!object) return { kind: 'unknownPayment' };
    await syncFromProvider(services, object.kind, object.providerId);
    const { status, returnUrl } = object;
    return changed
      ? { kind: 'done', status, returnUrl }
      : { kind: 'wrongState', needs: action.needs, status, returnUrl };
  }
}
