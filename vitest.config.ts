import { defineConfig } from 'vitest/config';

function project(name: string, folders: string, setUps: string[], timeouts = {}) {
  const globalSetup = setUps.map((setUp) => `test/support/${setUp}-setup.ts`);
  const include = [`test/${folders}/**/*.test.ts`];
  return { extends: true as const, test: { name, include, globalSetup, ...timeouts } };
}

export default defineConfig({
  test: {
    // Most tests wait on other processes, so more files than cores can run at once.
    maxWorkers: 3,
    testTimeout: 60_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 30_000 } },
    env: { AWS_EC2_METADATA_DISABLED: 'true', AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' },
    coverage: { include: ['lib/**/*.ts'], reporter: ['text', 'html'] },
    projects: [
      project('library', 'library', ['database']),
      project('service', 'service', ['build', 'database', 'template']),
      project('tools', '{infra,caller,operator}', ['build', 'database', 'template']),
      project('simulation', 'simulation', ['database']),
      project('format', 'format', ['build', 'database', 'template']),
      project('docs', 'docs', ['build'], { testTimeout: 180_000 }),
      project('servers', 'servers', ['build', 'database']),
      project('deployed', 'deployed', ['build', 'database', 'template']),
      project('browser', 'browser', ['build', 'database', 'template']),
      project('package', 'package', ['build', 'database'], { testTimeout: 300_000, hookTimeout: 600_000 }),
    ],
  },
});
