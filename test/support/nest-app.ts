import 'reflect-metadata';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { All, Catch, Controller, Module, Req, Res, StreamableFile } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { IdempotencyModule, Idempotent } from '../../lib/idempotency/adapters/nestjs/index.js';

export const NEST_PLATFORMS = { Express: ExpressAdapter, Fastify: FastifyAdapter };

/** A Nest app of one module, as a Node request listener. `prepare` gets the app before it starts. */
export async function nestListener(platform, metadata, { prepare = (_app) => {}, ...options } = {}) {
  @Module(metadata)
  class AppModule {}
  const adapter = new NEST_PLATFORMS[platform]();
  const app = await NestFactory.create(AppModule, adapter, { logger: false, abortOnError: false, ...options });
  await prepare(app);
  await app.init();
  const server = adapter.getInstance();
  await server.ready?.();
  return server.routing ?? server;
}

/** The app that http-apps.ts describes. */
export function ordersOnNest(platform, handle, options, leaveBodiesUnread) {
  @Controller('orders')
  class Orders {
    @All()
    @Idempotent()
    async order(@Req() req, @Res({ passthrough: true }) res) {
      function respond({ status = 201, headers = {}, body }) {
        res.status(status);
        for (const [name, value] of Object.entries(headers)) res.header(name, value);
        if (body instanceof ReadableStream) return new StreamableFile(Readable.fromWeb(body));
        return body instanceof Uint8Array ? new StreamableFile(body) : body;
      }
      return handle({ operation: req.idempotency, body: await buffer(req.raw ?? req), respond });
    }
  }
  @Catch()
  class Errors {
    catch(error, host) {
      host
        .getArgByIndex(1)
        .status(error.statusCode ?? 500)
        .send(error.message);
    }
  }
  function prepare(app) {
    app.useGlobalFilters(new Errors());
    if (platform === 'Fastify') leaveBodiesUnread(app.getHttpAdapter().getInstance());
  }
  const imports = [IdempotencyModule.forRoot({ tenant: (req) => req.headers['x-user'], ...options })];
  return nestListener(platform, { imports, controllers: [Orders] }, { prepare, bodyParser: false });
}
