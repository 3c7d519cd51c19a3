import { hasCode, isNotSetUp } from '../../shared/aws/calls.js';
import { invokeIntake } from '../../shared/aws/invoke.js';
import { Secrets } from '../../shared/aws/secrets.js';
import type { ClusterEntry } from '../../shared/config/clusters.js';
import { messageOf } from '../../shared/errors.js';
import { loadKubeconfig } from '../../shared/kubernetes/kubeconfig/load.js';
import type { Check } from '../../shared/model/check.js';
import { type Report, reportOf } from '../../shared/model/report.js';
import { secretName } from '../../shared/names.js';
import { observing } from '../../shared/observe/observer.js';
import { findClusterName } from '../../shared/observe/ownership.js';
import type { Ports } from '../../shared/observe/ports.js';
import { checkExpiry } from '../../shared/setup/checks/aws.js';
import { type CheckResult, failed, ok, runCheck, skipped, warning } from '../../shared/setup/checks/check.js';
import { configDigest } from '../../shared/setup/config-digest.js';
import { doctor as checkBothSides } from '../../shared/setup/doctor.js';
import type { Session } from '../session.js';

const OUTDATED = warning(
  'the functions have other keys than this file, or are of another release',
  'Deploy the stack again.',
);

/** Checks the cluster and AWS with the user's own access, and then checks the deployed stack. */
export async function doctor({ ports, options, entry }: Session): Promise<Report> {
  await loadKubeconfig(options);
  return observing(ports, async (observer) => {
    const checks = await checkBothSides(ports, observer);
    const clusterName = ports.config.clusterName ?? (await findClusterName(ports, observer).catch(() => undefined));
    if (!clusterName) return reportOf({ checks });
    const wanted = options.config === undefined ? undefined : configDigest({ ...ports.config, clusterName });
    const deployed = await Promise.all([
      runCheck('stored token', () => checkToken({ ...entry, clusterName })),
      runCheck('deployment', () => checkFunction(ports, { ...entry, clusterName }, checks, wanted)),
    ]);
    return reportOf({ checks: [...checks, ...deployed] });
  });
}

async function checkToken({ clusterName, region }: ClusterEntry): Promise<CheckResult> {
  const name = secretName(clusterName);
  try {
    return checkExpiry((await new Secrets({ region }).read(name)).token, Date.now());
  } catch (error) {
    if (hasCode(error, 'ResourceNotFoundException')) return skipped(`there is no secret ${name}, as on EKS`);
    return uncheckable(error);
  }
}

/** Asks the deployed function to run the checks, because only it can test its own network, token and role. */
async function checkFunction(
  { signal }: Ports,
  entry: ClusterEntry,
  made: readonly Check[],
  wanted: string | undefined,
): Promise<CheckResult> {
  try {
    const { checks = [], error, configDigest: deployed } = await invokeIntake(entry, { action: 'doctor' }, signal);
    const [first] = checks.filter(({ status }) => status === 'failed');
    if (error) return failed(error, "See the intake function's log.");
    if (first) return failed(`in the function, ${first.name}: ${first.detail}`, first.remedy ?? '');
    // Leave out the warnings of checks that the CLI has made itself, or they would be printed twice.
    const warnings = checks.filter(
      ({ status, name }) => status === 'warning' && !made.some((own) => own.name === name),
    );
    if (wanted && wanted !== deployed) warnings.unshift({ name: 'configuration', ...OUTDATED });
    if (warnings.length === 0) return ok('the function reaches the cluster and AWS');
    return warning(
      warnings.map(({ name, detail }) => `${name}: ${detail}`).join('; '),
      warnings.map(({ remedy }) => remedy).join(' '),
    );
  } catch (error) {
    if (hasCode(error, 'ResourceNotFoundException'))
      return warning('there is none, so nothing acts on events', 'Deploy the stack.');
    return uncheckable(error);
  }
}

/** A check that AWS refuses is only a warning, because the user may lack rights that the functions have. */
function uncheckable(error: unknown): CheckResult {
  if (isNotSetUp(error)) return skipped('AWS is not set up here');
  if ((error as Error).name !== 'AwsFailure')
    return failed(messageOf(error), 'Run drainward install --store-credentials, and deploy the stack.');
  return warning(`it cannot be checked: ${messageOf(error)}`, 'Run doctor with a role that may do this.');
}
