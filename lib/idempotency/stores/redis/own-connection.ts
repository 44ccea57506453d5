import type { Deadline } from '../../../shared/deadline.js';
import { PermanentStoreError } from '../../core/errors.js';
import { awaitConnection, evaluate, type RedisClient } from './client.js';
import { FULL_NAME } from './scripts.js';

/** The server that holds a key, which in a cluster is one of many. */
export interface Node {
  /** How to name the key to `send`. */
  readonly key: string;
  send(...command: string[]): Promise<unknown>;
}

/** A second connection with the settings of the app's client. A command that waits on it stalls none of the app's. */
export class OwnConnection {
  // biome-ignore lint/suspicious/noExplicitAny: two drivers, each with clients for a server, a cluster and Sentinel
  private readonly client: any;
  private opened: Promise<void> | undefined;

  constructor(appClient: RedisClient) {
    if (!Object(appClient).duplicate) {
      throw new PermanentStoreError('atMostOnce needs a Redis client that has duplicate(), and a pool has none.');
    }
    // A broken connection also fails its commands. With no listener it would end the process.
    this.client = Object(appClient)
      .duplicate()
      .on('error', () => {});
  }

  async nodeOf(key: string, deadline: Deadline): Promise<Node> {
    const { client } = this;
    this.opened ??= client.isOpen === false || client.status === 'wait' ? client.connect() : undefined;
    await this.opened;
    await awaitConnection(client, deadline);
    if (!client.evalSha) return { key, send: (...command) => this.sendWithIoredis(key, command) };
    const fullName = String(await evaluate(client, FULL_NAME, [key], []));
    const node = client.masters ? await client.getNodeClientForKey(fullName) : client;
    const isSentinel = 'getSentinelNode' in client;
    return {
      key: fullName,
      send: (...command) => (isSentinel ? node.sendCommand(false, command) : node.sendCommand(command)),
    };
  }

  async close(): Promise<void> {
    await (this.client.destroy ? this.client.destroy() : this.client.disconnect());
  }

  // A pipeline goes to the node of its key.
  private async sendWithIoredis(key: string, command: string[]): Promise<unknown> {
    const [, [error, reply]] = await this.client
      .pipeline()
      .hexists(key, 'owner')
      .call(...command)
      .exec();
    if (error) throw error;
    return reply;
  }
}
