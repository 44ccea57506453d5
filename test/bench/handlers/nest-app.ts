import 'reflect-metadata';
import { Body, Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

/** Nest's request listener for a controller that returns its body. The decorators are called, so none is compiled. */
export async function nestListener(idempotencyModule, idempotent) {
  class Orders {
    create(order) {
      return order;
    }
  }
  const method = [Orders.prototype, 'create', Object.getOwnPropertyDescriptor(Orders.prototype, 'create')];
  Body()(Orders.prototype, 'create', 0);
  Post()(...method);
  idempotent(...method);
  Object.defineProperty(...method);
  Controller('orders')(Orders);
  class App {}
  Module({ imports: [idempotencyModule], controllers: [Orders] })(App);
  const app = (await NestFactory.create(App, { logger: ['error'] })).useBodyParser('json', { limit: '1mb' });
  return (await app.init()).getHttpAdapter().getInstance();
}
