import 'reflect-metadata';
import { createHash } from 'node:crypto';
import {
  Body,
  type CanActivate,
  Controller,
  type ExecutionContext,
  Module,
  Post,
  Res,
  UseGuards,
  ValidationPipe,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { IsInt, IsString, Min } from 'class-validator';
import type { Response } from 'express';
import { CurrentOperation, IdempotencyModule, Idempotent, type IdempotentOperation } from 'idempotent-payments/nestjs';
import { postgresStore, type Run, type SqlWrite } from 'idempotent-payments/postgres';
import pg from 'pg';
import { Column, DataSource, Entity, type EntityManager, In, PrimaryColumn } from 'typeorm';

// Your migrations make this:
//   CREATE TABLE accounts (id text PRIMARY KEY, key_hash text UNIQUE, balance integer NOT NULL);

@Entity('accounts')
class Account {
  @PrimaryColumn('text') id!: string;
  @Column('text', { name: 'key_hash' }) keyHash!: string;
  @Column('integer') balance!: number;
}

class Transfer {
  @IsString() to!: string;
  @IsInt() @Min(1) amount!: number;
}

const { PORT = '3000', DATABASE_URL } = process.env;
const database = await new DataSource({ type: 'postgres', url: DATABASE_URL, entities: [Account] }).initialize();
const store = postgresStore(new pg.Pool({ connectionString: DATABASE_URL }), {
  transaction: (run: Run<EntityManager>) =>
    database.transaction((manager) => run(manager, (sql) => manager.query(sql))),
});
await store.createTable();
setInterval(() => store.deleteExpired().catch(console.error), 3600_000).unref();

class ApiKeyGuard implements CanActivate {
  async canActivate(context: ExecutionContext) {
    const request = context.switchToHttp().getRequest();
    const apiKey = request.headers.authorization?.replace(/^Bearer /i, '') ?? '';
    const keyHash = createHash('sha256').update(apiKey).digest('hex');
    request.user = await database.manager.findOneBy(Account, { keyHash });
    return request.user !== null;
  }
}

@Controller('transfers')
@UseGuards(ApiKeyGuard)
class TransfersController {
  @Post()
  @Idempotent()
  async create(
    @Body(new ValidationPipe({ expectedType: Transfer })) { to, amount }: Transfer,
    @CurrentOperation() operation: IdempotentOperation<SqlWrite<EntityManager>>,
    @Res({ passthrough: true }) response: Response,
  ) {
    // After a crash, a retry gets this transaction's saved result and moves nothing.
    const { status, ...body } = await operation.transaction('transfer', async (manager) => {
      // Locking both accounts in one order keeps opposite transfers from deadlocking.
      const accounts = await manager.find(Account, {
        where: { id: In([operation.tenant, to]) },
        order: { id: 'ASC' },
        lock: { mode: 'pessimistic_write' },
      });
      const [sender, recipient] = [operation.tenant, to].map((id) => accounts.find((account) => account.id === id));
      if (!sender || !recipient || sender === recipient) return { status: 404, message: 'No such recipient' };
      if (sender.balance < amount) return { status: 402, message: 'Insufficient funds' };
      sender.balance -= amount;
      recipient.balance += amount;
      await manager.save(accounts);
      return { status: 201, transferId: operation.operationId, balance: sender.balance };
    });
    // A refusal that is returned is final. After one that is thrown, the same key could still move money.
    response.status(status);
    return body;
  }
}

@Module({
  imports: [IdempotencyModule.forRoot({ name: 'transfers', store, tenant: (request) => request.user.id })],
  controllers: [TransfersController],
})
class AppModule {}

const app = await NestFactory.create(AppModule);
await app.listen(Number(PORT), '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
