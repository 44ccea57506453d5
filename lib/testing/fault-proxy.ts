import { EventEmitter, once } from 'node:events';
import http, { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { listen } from '../shared/listen.js';

export interface Call {
  /** DynamoDB's operation, such as `PutItem`. For any other server, the method and path. */
  readonly operation: string;
  /** The path and query. */
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

/**
 * - `down`: the connection is cut and the call never arrives.
 * - `loseReply`: the call takes effect, then the connection is cut.
 * - `hold`: the call waits, before it arrives, until the fault is released.
 * - `holdReply`: the call takes effect, and its reply waits until the fault is released.
 * - `conflict`: the write meets another transaction, as happens on AWS and never in DynamoDB Local.
 */
export type FaultKind = 'down' | 'loseReply' | 'hold' | 'holdReply' | 'conflict';

export interface FaultOptions {
  /** Which calls count: an operation's name, or a test. @default all */
  readonly on?: string | ((call: Call) => boolean);
  /** How many of them pass first. @default 0 */
  readonly skip?: number;
  /** How many of them it hits. The SDK sends a call up to 4 times. @default Infinity for `down`, else 1 */
  readonly times?: number;
}

export interface Fault {
  /** Settles when the fault first hits. */
  readonly hit: Promise<void>;
  /** Ends the fault, and lets what it holds go on. */
  release(): void;
}

interface ActiveFault extends Fault {
  readonly kind: FaultKind;
  readonly released: Promise<unknown>;
  takes(call: Call): boolean;
  markHit(): void;
}

/** An HTTP proxy on the loopback interface that records calls, and breaks them on request. */
export class FaultProxy {
  readonly calls: Call[] = [];
  endpoint = '';
  private readonly faults = new Set<ActiveFault>();
  private readonly agent = new http.Agent({ keepAlive: true });
  private readonly server = http.createServer({ keepAliveTimeout: 0 }, (request, response) => {
    this.relay(request, response).catch(() => response.destroy());
  });

  private constructor(private readonly target: string) {}

  static async start(target: string): Promise<FaultProxy> {
    const proxy = new FaultProxy(target);
    proxy.endpoint = `http://127.0.0.1:${await listen(proxy.server)}`;
    return proxy;
  }

  inject(kind: FaultKind, { on, skip = 0, times = kind === 'down' ? Infinity : 1 }: FaultOptions = {}): Fault {
    const events = new EventEmitter();
    let seen = 0;
    const fault: ActiveFault = {
      kind,
      hit: once(events, 'hit').then(() => {}),
      released: once(events, 'released'),
      markHit: () => events.emit('hit'),
      takes(call) {
        if (typeof on === 'string' ? on !== call.operation : on && !on(call)) return false;
        seen++;
        return seen > skip && seen <= skip + times;
      },
      release: () => {
        this.faults.delete(fault);
        events.emit('released');
      },
    };
    this.faults.add(fault);
    return fault;
  }

  /** Releases every fault. */
  heal(): void {
    for (const fault of this.faults) fault.release();
  }

  stop(): void {
    this.server.close().closeAllConnections();
    this.agent.destroy();
  }

  private async relay(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const body = await buffer(request);
    const target = String(request.headers['x-amz-target'] ?? '');
    const operation = target.split('.')[1] ?? `${request.method} ${request.url?.split('?', 1)[0]}`;
    const call = { operation, url: request.url ?? '', headers: request.headers, body: body.toString() };
    this.calls.push(call);
    // Every fault counts the call, and the first that wants it gets it.
    const [fault] = [...this.faults].filter((candidate) => candidate.takes(call));

    if (fault?.kind !== 'loseReply' && fault?.kind !== 'holdReply') fault?.markHit();
    if (fault?.kind === 'down') return response.destroy();
    if (fault?.kind === 'conflict') return refuseAsConflict(call, response);
    if (fault?.kind === 'hold') await fault.released;

    const { method, headers, url } = request;
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      http
        .request(this.target + url, { method, headers, agent: this.agent }, resolve)
        .on('error', reject)
        .end(body);
    });
    const replyBody = await buffer(reply);
    fault?.markHit();
    if (fault?.kind === 'loseReply') return response.destroy();
    if (fault?.kind === 'holdReply') await fault.released;
    return response.writeHead(reply.statusCode ?? 502, reply.headers).end(replyBody);
  }
}

function refuseAsConflict({ operation, body }: Call, response: ServerResponse): ServerResponse {
  const actions: unknown[] | undefined = JSON.parse(body).TransactItems;
  const error = {
    __type: `com.amazonaws.dynamodb.v20120810#Transaction${actions ? 'Canceled' : 'Conflict'}Exception`,
    message: `Transaction is ongoing for the item of this ${operation}`,
    CancellationReasons: actions?.map((_, index) => ({ Code: index === 0 ? 'TransactionConflict' : 'None' })),
  };
  return response.writeHead(400, { 'Content-Type': 'application/x-amz-json-1.0' }).end(JSON.stringify(error));
}
