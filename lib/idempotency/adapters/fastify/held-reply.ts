import type { OutgoingHttpHeaders } from 'node:http';
import { ReadableStream } from 'node:stream/web';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { type Exchange, type Guard, refuseSecondPass } from '../../http/guard.js';
import { hasLostBody } from '../../http/node-request.js';
import { type ProxyResponse, type Reply, toBody, WAIT_AFTER_DISCONNECT_MS } from '../../http/response.js';
import { copyingLists, ownHeaders, toSendable } from '../../http/sendable.js';
import { bodyOfStream } from '../fetch/web-messages.js';
import { requestOfFastify } from './request.js';

const holds = new WeakMap<FastifyReply, HeldReply>();

/** A reply is held, and replayed, at one place among the `onSend` hooks. So no hook changes its body twice. */
export function addHooks(app: FastifyInstance): void {
  app.addHook('onSend', (_request, reply, payload, done) => {
    const held = holds.get(reply);
    if (held) held.onSend(payload, (body) => done(null, body));
    else done();
  });
  app.addHook('onError', (_request, reply, _error, done) => {
    holds.get(reply)?.onOtherAnswer();
    done();
  });
}

/** Gives the exchange if the request is to run. Otherwise it has been answered. */
export async function admit<Write>(
  guard: Guard<FastifyRequest, FastifyReply, Write>,
  request: FastifyRequest,
  reply: FastifyReply,
): Promise<Exchange<Write> | undefined> {
  refuseSecondPass(request.idempotency);
  const exchange = await guard.begin({ request: requestOfFastify(request), source: request, context: reply });
  if (exchange.kind === 'reply') new HeldReply(reply, () => false).send(exchange);
  // A timeout may have responded meanwhile.
  else if (reply.sent || hasLostBody(request.raw)) await exchange.attempt.forget();
  else return exchange;
  return undefined;
}

/** Keeps a serialized reply from the client until `send` is called. */
export class HeldReply {
  /** Nothing if the reply was not held, or if an error or a timeout has taken its place. */
  ended!: Promise<ProxyResponse | undefined>;
  private settle: (response?: Promise<ProxyResponse>) => void = () => {};
  private state: 'open' | 'held' | 'notHeld' | 'answered' = 'open';
  private resume: ((body?: unknown) => void) | undefined;
  private replacement: Reply | undefined;
  private timer: NodeJS.Timeout | undefined;
  /** Those of earlier hooks, such as CORS. They belong to each request, and are not stored. */
  private readonly outerHeaders: OutgoingHttpHeaders;

  /** `mustHold` is asked when a reply is sent. If it says no, that reply goes straight to the client. */
  constructor(
    private readonly reply: FastifyReply,
    private readonly mustHold: () => boolean,
  ) {
    this.outerHeaders = copyingLists(reply.getHeaders());
    holds.set(reply, this);
    this.open();
    const onClose = () => {
      if (reply.sent) this.onOtherAnswer();
      else if (this.isOpen) this.timer = setTimeout(() => this.onOtherAnswer(), WAIT_AFTER_DISCONNECT_MS).unref();
    };
    if (reply.raw.destroyed) onClose();
    else reply.raw.once('close', onClose);
  }

  get isOpen(): boolean {
    return this.state === 'open' && !this.reply.sent;
  }

  /** Forgets the held reply, and holds the next. */
  reopen(): void {
    this.letGo();
    if (this.state !== 'answered') this.open();
  }

  /** Forgets the held reply, and lets whatever is sent next reach the client. */
  letGo(): void {
    if (this.state === 'held') this.resetHead();
    if (this.state !== 'answered') this.close('notHeld');
  }

  send(replacement: Reply): void {
    const { reply, resume, state } = this;
    if (state === 'answered' || reply.sent) return;
    this.close('answered');
    const content = this.apply(replacement);
    if (state !== 'held') this.replacement = replacement;
    // Text, because that is what the hooks before ours usually get.
    if (this.replacement) reply.send(content.toString());
    else resume?.(content);
  }

  onSend(payload: unknown, resume: (body?: unknown) => void): void {
    if (this.replacement) {
      resume(this.apply(this.replacement));
    } else if (this.state === 'open' && this.mustHold()) {
      this.resume = resume;
      this.close('held', responseOf(this.reply, payload, this.outerHeaders));
    } else if (this.state !== 'held') {
      this.close('answered');
      resume();
    }
  }

  onOtherAnswer(): void {
    this.replacement = undefined;
    if (this.state === 'held') this.resetHead();
    this.close('answered');
  }

  private open(): void {
    this.state = 'open';
    this.ended = new Promise((resolve) => {
      this.settle = resolve;
    });
    // A stream may fail before anyone waits for it.
    this.ended.catch(() => {});
  }

  private close(state: HeldReply['state'], response?: Promise<ProxyResponse>): void {
    clearTimeout(this.timer);
    this.state = state;
    this.settle(response);
  }

  private apply(replacement: Reply): string | Buffer {
    const { status, headers, content } = toSendable(replacement);
    this.resetHead().code(status);
    for (const [name, values] of headers) this.reply.header(name, values);
    return content;
  }

  private resetHead(): FastifyReply {
    const { reply } = this;
    for (const name of Object.keys(reply.getHeaders())) reply.removeHeader(name);
    reply.statusCode = 200;
    return reply.headers(copyingLists({ ...this.outerHeaders }));
  }
}

async function responseOf(reply: FastifyReply, payload: unknown, outer: OutgoingHttpHeaders): Promise<ProxyResponse> {
  if (payload instanceof Response) {
    for (const [name, value] of payload.headers) reply.header(name, value);
    return responseOf(reply.code(payload.status), payload.body, outer);
  }
  const head = { statusCode: reply.statusCode, ...ownHeaders(reply.getHeaders() as OutgoingHttpHeaders, outer) };
  if (payload instanceof Uint8Array) return { ...head, ...toBody(payload) };
  if (typeof payload !== 'object' || payload === null) return { ...head, ...toBody(Buffer.from(`${payload ?? ''}`)) };
  try {
    const stream = ReadableStream.from(payload as AsyncIterable<Uint8Array>);
    return { ...head, ...(await bodyOfStream(stream, reply.getHeader('content-type'))) };
  } finally {
    Object(payload).destroy?.();
  }
}
