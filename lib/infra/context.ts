import { Duration } from 'aws-cdk-lib';
import type { Node } from 'constructs';
import * as v from 'valibot';
import { MODES } from '../payments/index.js';
import type { PaymentsApiProps, TenantRule } from './props.js';

/** The key in cdk.json's context that holds each mode's settings. */
const CONTEXT_KEY = 'idempotent-payments';

// `-c` gives every value as text, and cdk.json gives it as JSON. The construct checks what the values mean.
const asText = v.pipe(v.unknown(), v.transform(String));
const text = v.optional(v.string('text'));
const wholeNumber = v.optional(v.pipe(asText, v.digits('a whole number'), v.transform(Number)));
const flag = v.optional(v.pipe(asText, v.picklist(['true', 'false'], 'true or false'), v.parseJson(), v.boolean()));

const Settings = v.object({
  jwtIssuer: text,
  jwtAudience: v.optional(v.union([v.string(), v.array(v.string())], 'text or a list')),
  tenant: v.optional(v.custom<TenantRule>((value) => typeof value === 'string', 'text')),
  acceptTenantChange: text,
  secretPrefix: text,
  ttlSeconds: wholeNumber,
  rateLimit: wholeNumber,
  shards: wholeNumber,
  deploymentId: text,
  alarmEmail: text,
  dashboard: flag,
  terminationProtection: flag,
});
const SETTING_NAMES = Object.keys(Settings.entries);

const Mode = v.picklist(MODES, `one of ${MODES.join(', ')}`);
const SettingName = v.picklist(SETTING_NAMES, `one of the settings ${SETTING_NAMES.join(', ')}`);
const SettingsByMode = v.record(Mode, v.record(SettingName, v.unknown(), 'an object'), 'an object');
const Context = v.object({ mode: v.optional(Mode, 'sandbox'), [CONTEXT_KEY]: v.optional(SettingsByMode, {}) });

/** The chosen mode's settings from cdk.json, and any others that were given by `-c`. */
export function settingsFromContext(node: Node): PaymentsApiProps & { terminationProtection?: boolean } {
  const { mode, [CONTEXT_KEY]: byMode } = parse(Context, node.getAllContext());
  const values = { ...byMode[mode] };
  for (const name of SETTING_NAMES) {
    const given: unknown = node.tryGetContext(name);
    if (given !== undefined && name in values && String(given) !== String(values[name])) {
      throw new Error(
        `Context ${name} is ${given}, but ${CONTEXT_KEY}.${mode} in cdk.json says ${values[name]}. Keep one.`,
      );
    }
    values[name] ??= given;
  }
  const { ttlSeconds, ...settings } = parse(Settings, values);
  return { mode, ...settings, ttl: ttlSeconds === undefined ? undefined : Duration.seconds(ttlSeconds) };
}

function parse<Schema extends v.GenericSchema>(schema: Schema, input: unknown): v.InferOutput<Schema> {
  const result = v.safeParse(schema, input);
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw new Error(`Context ${v.getDotPath(issue)} must be ${issue.message}, but is ${issue.received}.`);
}
