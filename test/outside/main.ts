// `npm run test:deploy`: the package against other people's programs, all on loopback.
import { Workspace } from '../../sandbox/control-plane/workspace.js';
import { alertsResolve } from './alertmanager.js';
import { deployWithCdk, deployWithTerraform, moveToTerraform } from './deployments.js';
import { installFromGit } from './package.js';

const PARTS = {
  cdk: deployWithCdk,
  terraform: deployWithTerraform,
  move: moveToTerraform,
  alertmanager: alertsResolve,
  git: installFromGit,
};

const asked = process.argv.slice(2);
if (asked.some((name) => !Object.hasOwn(PARTS, name))) {
  console.error(`Usage: npm run test:deploy -- [${Object.keys(PARTS).join(' ')}]`);
  process.exit(2);
}
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
const workspace = new Workspace();
for (const [name, part] of Object.entries(PARTS)) {
  if (asked.length > 0 && !asked.includes(name)) continue;
  const startedAt = Date.now();
  try {
    await part(workspace);
    console.log(`passed  ${name} (${Math.round((Date.now() - startedAt) / 1000)} s)`);
  } catch (error) {
    console.error(`FAILED  ${name}\n${error.stack}\n${error.stdout ?? ''}`);
    process.exitCode = 1;
  }
}
await workspace.remove();
