import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { MAX_BODY_BYTES } from '../../http/request.js';
import {
  type Body,
  isEventStream,
  OPEN_BODY_LIMIT_MS,
  type ProxyResponse,
  type Reply,
  toBody,
  UnstorableBody,
  unstorable,
  WAIT_AFTER_DISCONNECT_MS,
} from '../../http/response.js';
import { copyingLists, ownHeaders } from '../../http/sendable.js';
import { applyHead, deferDestroy, makeCheapToExtend, resetHead, sendReply } from './response.js';

type Method = 'writeHead' | 'flushHeaders' | 'write' | 'end' | 'setHeader' | 'appendHeader' | 'removeHeader';

/** Keeps a response from the client until `send` is called. Meanwhile `res` acts as if it had been sent. */
export class HeldResponse {
  /** Nothing if the response was not held, or if the client left and no response came. */
  readonly ended: Promise<ProxyResponse | undefined>;
  private settle: (response: ProxyResponse | undefined) => void = () => {};
  private state: 'open' | 'begun' | 'ended' | 'notHeld' = 'open';
  private statusCode = 200;
  private chunks: Buffer[] = [];
  private size = 0;
  private response: ProxyResponse | undefined;
  private timer: NodeJS.Timeout | undefined;
  private restoreSocket: (() => void) | undefined;
  /** Those of earlier middleware, such as CORS. They belong to each request, and are not stored. */
  private readonly outerHeaders: OutgoingHttpHeaders;
  private readonly end: (bytes: Buffer) => unknown;

  /** `mustHold` is asked when a response begins. If it says no, that response goes straight to the client. */
  constructor(
    private readonly res: ServerResponse,
    private mustHold: () => boolean,
  ) {
    makeCheapToExtend(res);
    this.outerHeaders = copyingLists(res.getHeaders());
    this.end = res.end;
    this.ended = new Promise((resolve) => {
      this.settle = resolve;
    });
    this.intercept('writeHead', (args) => this.onHead(args));
    this.intercept('flushHeaders', () => this.onWrite([]));
    this.intercept('write', (args) => this.onWrite(args));
    this.intercept('end', (args) => this.onEnd(args));
    for (const method of ['setHeader', 'appendHeader', 'removeHeader'] as const) this.intercept(method);
    this.pretend('headersSent', () => this.hasHead);
    this.pretend('writableEnded', () => this.state === 'ended');
    const giveUpLater = () => {
      if (this.state === 'open') this.timer = setTimeout(() => this.pass(), WAIT_AFTER_DISCONNECT_MS).unref();
    };
    if (res.destroyed) giveUpLater();
    else res.on('close', giveUpLater);
  }

  /** Whether the end of a held response can still come. */
  get isOpen(): boolean {
    return this.state === 'open' || this.state === 'begun';
  }

  /** Forgets the complete response, and gives the one that `respond` sends instead. */
  async replace(respond: () => unknown): Promise<ProxyResponse> {
    this.letGo();
    this.state = 'open';
    this.mustHold = () => true;
    await respond();
    if (!this.response) throw new TypeError('`ifConditionFails` must send a whole response through `res`.');
    return this.response;
  }

  /** Does nothing if a response has already gone out. */
  send(reply: Reply): void {
    const { res, response, chunks } = this;
    if (this.state === 'notHeld' && res.headersSent) return;
    if (!response || reply.response !== response || response.body instanceof UnstorableBody) {
      this.letGo();
      sendReply(res, reply, this.end);
      return;
    }
    this.state = 'notHeld';
    res.statusCode = this.statusCode;
    // Node throws if it cannot send trailers that are announced. Without a length it sends them wherever it can.
    if (res.hasHeader('trailer')) for (const name of ['trailer', 'content-length']) res.removeHeader(name);
    this.end.call(res, bytesOf(chunks));
    this.restoreSocket?.();
  }

  /** For a handler that has failed. A complete response stands. */
  stopWaiting(): void {
    this.settle(undefined);
  }

  /** Forgets what the handler sent, and lets whatever is sent next reach the client. */
  letGo(): void {
    this.pass();
    if (!this.res.headersSent) resetHead(this.res, this.outerHeaders);
    // After whatever the caller sends now.
    if (this.restoreSocket) process.nextTick(this.restoreSocket);
  }

  private get hasHead(): boolean {
    return this.state === 'begun' || this.state === 'ended';
  }

  /** Without `hold`, the method only changes headers. */
  private intercept(method: Method, hold?: (args: unknown[]) => unknown): void {
    const { res } = this;
    const original = res[method];
    Reflect.set(res, method, (...args: unknown[]) => {
      if (hold && this.state === 'open' && !this.mustHold()) this.pass();
      if (this.hasHead && (!hold || method === 'writeHead')) throw headersSentError();
      return hold && this.state !== 'notHeld' ? hold(args) : Reflect.apply(original, res, args);
    });
  }

  private pretend(name: 'headersSent' | 'writableEnded', isSo: () => boolean): void {
    const { res } = this;
    const get = () => isSo() || Reflect.get(Object.getPrototypeOf(res), name, res);
    Object.defineProperty(res, name, { configurable: true, get });
  }

  private onHead(args: unknown[]): ServerResponse {
    applyHead(this.res, args);
    this.statusCode = this.res.statusCode;
    this.state = 'begun';
    return this.res;
  }

  private onWrite(args: unknown[]): boolean {
    if (!this.append(args)) return false;
    if (isEventStream(this.res.getHeader('content-type'))) this.close(unstorable('streamed'));
    else if (this.size > MAX_BODY_BYTES) this.close(unstorable('tooLong'));
    else if (this.chunks.length === 1) {
      clearTimeout(this.timer);
      // A stream whose connection has closed may have failed, so it does not complete its key.
      const giveUp = () => (this.res.destroyed ? this.pass() : this.close(unstorable('stillOpen')));
      this.timer = setTimeout(giveUp, OPEN_BODY_LIMIT_MS);
    }
    return true;
  }

  private onEnd(args: unknown[]): ServerResponse {
    if (this.append(args)) this.close(toBody(bytesOf(this.chunks)));
    return this.res;
  }

  /** False if the response has ended. */
  private append(args: unknown[]): boolean {
    const [chunk, encoding] = args.filter((argument) => typeof argument !== 'function');
    const bytes = Buffer.from((chunk ?? '') as string, encoding as BufferEncoding | undefined);
    const done = args.find((argument) => typeof argument === 'function');
    if (done) process.nextTick(done);
    if (this.state === 'ended') return false;
    // As Node would. Later middleware hooks it to add headers.
    if (this.state === 'open') this.res.writeHead(this.res.statusCode);
    this.chunks.push(bytes);
    this.size += bytes.length;
    return true;
  }

  private close(body: Body): void {
    const { res } = this;
    clearTimeout(this.timer);
    this.state = 'ended';
    this.response = { statusCode: this.statusCode, ...ownHeaders(res.getHeaders(), this.outerHeaders), ...body };
    // The handler may go on streaming after the caller has got an error instead.
    if (body.body instanceof UnstorableBody) res.on('error', () => {});
    this.restoreSocket ??= deferDestroy(res);
    this.settle(this.response);
  }

  private pass(): void {
    clearTimeout(this.timer);
    this.state = 'notHeld';
    this.response = undefined;
    this.chunks = [];
    this.size = 0;
    this.settle(undefined);
  }
}

const bytesOf = (chunks: Buffer[]): Buffer => (chunks.length === 1 && chunks[0]) || Buffer.concat(chunks);

const headersSentError = () =>
  Object.assign(new Error('Cannot set headers after they are sent to the client'), { code: 'ERR_HTTP_HEADERS_SENT' });
