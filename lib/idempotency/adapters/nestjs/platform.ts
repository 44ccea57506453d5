// What Nest does with a handler's result, on either of its platforms.
import { finished } from 'node:stream/promises';
import type { HttpServer } from '@nestjs/common';
import {
  REDIRECT_METADATA,
  RENDER_METADATA,
  RESPONSE_PASSTHROUGH_METADATA,
  ROUTE_ARGS_METADATA,
} from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import type { Response } from 'express';
import type { FastifyReply } from 'fastify';
import { HeldResponse } from '../express/held-response.js';
import { admit as admitOnExpress } from '../express/route.js';
import { admit as admitOnFastify, HeldReply } from '../fastify/held-reply.js';

const EXPRESS = {
  admit: admitOnExpress,
  hold: (res: Response, mustHold: () => boolean) => new HeldResponse(res, mustHold),
};

const FASTIFY = {
  admit: admitOnFastify,
  hold(reply: FastifyReply, mustHold: () => boolean) {
    const held = new HeldReply(reply, mustHold);
    // `return reply.redirect(…)` waits for the response, which waits for the handler.
    // biome-ignore lint/suspicious/noThenProperty: a reply has one already
    reply.then = (resolve, reject) => held.ended.then(() => resolve(), reject);
    return held;
  },
};

export const platformOf = (server: HttpServer) => (server.getType() === 'fastify' ? FASTIFY : EXPRESS);

/** Nest would send the result only after the commit, too late to store it or to hear that it cannot be sent. */
export async function sendResult(server: HttpServer, handler: object, response: unknown, result: unknown) {
  const template = Reflect.getMetadata(RENDER_METADATA, handler);
  const redirect = Reflect.getMetadata(REDIRECT_METADATA, handler);
  const { statusCode, url } = Object(result);
  if (template) await server.render(response, template, result);
  else if (redirect) server.redirect(response, statusCode || redirect.statusCode || 302, url || redirect.url);
  else server.reply(response, result);
}

/** Waits until the response is out, and keeps Nest from sending a second one. */
export async function afterResponse(response: Response | FastifyReply): Promise<void> {
  const raw = 'raw' in response ? response.raw : response;
  if (!raw.writableEnded) await Promise.allSettled([finished(raw)]);
  for (const method of ['send', 'redirect', 'render', 'view']) Reflect.set(response, method, () => {});
}

export const parametersOf = (controller: object, method: string | symbol) =>
  Object.keys(Reflect.getMetadata(ROUTE_ARGS_METADATA, controller.constructor, method) ?? {}).map((key) => {
    const [type, index] = key.split(':');
    return { type: Number(type), index: Number(index) };
  });

export function refuseOwnResponse(controller: object, method: string | symbol): void {
  const { RESPONSE, NEXT } = RouteParamtypes;
  if (!parametersOf(controller, method).some(({ type }) => type === RESPONSE || type === NEXT)) return;
  if (Reflect.getMetadata(RESPONSE_PASSTHROUGH_METADATA, controller.constructor, method)) return;
  throw new TypeError(
    `@Idempotent(): ${controller.constructor.name}.${String(method)} sends its own response, so its end cannot be seen. Use @Res({ passthrough: true }), and return the body.`,
  );
}
