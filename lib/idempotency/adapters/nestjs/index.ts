import {
  ConfigurableModuleBuilder,
  type ConfigurableModuleCls,
  createParamDecorator,
  Module,
  SetMetadata,
  UseInterceptors,
} from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import type { Operation } from '../../core/operation.js';
import {
  handlerWatch,
  IdempotencyInterceptor,
  type IdempotencyOptions,
  notingEntry,
  ROUTE_OPTIONS,
} from './interceptor.js';
import { refuseOwnResponse } from './platform.js';

export type { IdempotencyOptions };

/** An `ifConditionFails` throws an `HttpException`, because what it returned would miss the interceptors. */
export type IdempotentOperation<Write = DynamoDBWrite> = Operation<never, Write>;

const OPTIONS = Symbol('idempotency options');

const ConfigurableModule: ConfigurableModuleCls<IdempotencyOptions, 'forRoot', 'create'> =
  new ConfigurableModuleBuilder<IdempotencyOptions>({ optionsInjectionToken: OPTIONS })
    .setClassMethodName('forRoot')
    .build().ConfigurableModuleClass;

/** Import `IdempotencyModule.forRoot(options)`, or `forRootAsync`, once. */
export class IdempotencyModule extends ConfigurableModule {}

Module({
  providers: [
    {
      provide: IdempotencyInterceptor,
      inject: [OPTIONS, HttpAdapterHost, ApplicationConfig],
      useFactory(options: IdempotencyOptions, host: HttpAdapterHost, config: ApplicationConfig) {
        const interceptor = new IdempotencyInterceptor(options, host);
        // Unlike APP_INTERCEPTOR, this puts it before all others. What it stores has then passed every serializer.
        config.addGlobalInterceptor(interceptor);
        return interceptor;
      },
    },
  ],
})(IdempotencyModule);

/** Runs a route once per `Idempotency-Key`, and gives every repeat the same response. Options replace the module's. */
export function Idempotent(options: Partial<IdempotencyOptions> = {}): MethodDecorator {
  return (controller, method, descriptor) => {
    if (!descriptor) throw new TypeError('@Idempotent(): put it on each method, not on the controller.');
    refuseOwnResponse(controller, method);
    Object.assign(descriptor, { value: notingEntry(controller, method, descriptor.value as () => unknown) });
    SetMetadata(ROUTE_OPTIONS, options)(controller, method, descriptor);
    // After the method's other decorators, so that no interceptor comes between this one and the handler.
    void Promise.resolve().then(() =>
      UseInterceptors(handlerWatch)(controller, method, { value: Reflect.get(controller, method) }),
    );
  };
}

/** A parameter decorator for `request.idempotency`. Its type is `IdempotentOperation`. */
export const CurrentOperation: () => ParameterDecorator = createParamDecorator((_data, context) => {
  const { idempotency } = context.switchToHttp().getRequest();
  if (idempotency) return idempotency;
  const route = `${context.getClass().name}.${context.getHandler().name}`;
  throw new TypeError(`@CurrentOperation(): ${route} is not protected, so it has no operation. Add @Idempotent().`);
});
