import { neverAllows } from '../../decide/facts/budgets.js';
import { badConditions } from '../../decide/facts/health.js';
import { activePause, isReportOnly, pausedNodes } from '../../decide/facts/pause.js';
import { needingGuard } from '../../guards/daemon-pods.js';
import { PodScan } from '../../guards/pod-scan.js';
import { unless } from '../../kubernetes/answer.js';
import type { Kube } from '../../kubernetes/client.js';
import { findSealRefusal } from '../../kubernetes/nodes.js';
import { pathOf } from '../../kubernetes/paths.js';
import { ignoresOutOfService } from '../../kubernetes/release.js';
import type { WireObject } from '../../kubernetes/wire.js';
import { ACCOUNT, KEYS, OURS, STATE } from '../../names.js';
import type { Observer } from '../../observe/observer.js';
import type { Ports } from '../../observe/ports.js';
import { counted } from '../../printable.js';
import { fix, spelledOut } from '../../text/remedy.js';
import { conditionWords } from '../../text/repair.js';
import { ACCOUNT_USER, admissionPolicySpec } from '../admission-policy.js';
import { hasAdmissionPolicies } from '../install.js';
import { satisfies } from '../manifests.js';
import { permissionsFor, powersOf } from '../permissions.js';
import { type CheckResult, failed, ok, skipped, some, warning } from './check.js';

const INSTALL = 'Run drainward install as an administrator.';
const WITHOUT_SEALS = 'so work that a sweep takes over has no deadline and overrides nothing';
const OTHER_HANDLERS = /(aws-node-termination-handler|machine-api-termination-handler|karpenter|lifecycle-manager)/;

/** Checks the caller's permissions, or those of `user` if one is given. */
export async function checkPermissions({ kube, config }: Ports, user?: string): Promise<CheckResult> {
  const path = pathOf(user ? 'subjectaccessreviews' : 'selfsubjectaccessreviews');
  const reviews = permissionsFor(powersOf(config, [])).flatMap(
    ({ group, resource: full, verbs, name, namespace, isOptional }) =>
      verbs.map(async (verb) => {
        const [resource, subresource] = full.split('/');
        const spec = { user, resourceAttributes: { group, resource, subresource, verb, name, namespace } };
        const { status } = await kube.request<{ status?: { allowed?: boolean } }>({
          method: 'POST',
          path,
          body: { spec },
          isQuestion: true,
        });
        return status?.allowed ? [] : [{ right: `${verb} ${full}`, isOptional }];
      }),
  );
  const missing = (await Promise.all(reviews)).flat();
  if (missing.length === 0) return ok(`all ${reviews.length} are granted`);
  const detail = `missing: ${missing.map(({ right }) => right).join(', ')}`;
  // An old release needs the one optional right to free a dead instance's volumes.
  return missing.every(({ isOptional }) => isOptional) && !(await ignoresOutOfService(kube))
    ? warning(`${detail}, so no Node gets the conditions DrainInProgress and Drained`, INSTALL)
    : failed(detail, INSTALL);
}

export async function checkAccount(ports: Ports, observer: Observer): Promise<CheckResult> {
  const { kube } = ports;
  const found = await kube
    .request({ method: 'GET', path: pathOf('serviceaccounts', ACCOUNT) })
    .catch((error: unknown) => {
      unless(403, 404)(error);
      return (error as { status: number }).status;
    });
  if (found === 403) return skipped('only an administrator can look at it');
  if (found === 404) return warning('there is none; the CLI works without it, the functions do not', INSTALL);
  if (!observer.snapshot().state) return failed(`the ConfigMap ${STATE.namespace}/${STATE.name} is missing`, INSTALL);
  const permissions = await checkPermissions(ports, ACCOUNT_USER);
  if (permissions.status === 'failed' || !(await hasAdmissionPolicies(kube))) return permissions;
  const binding = await kube.find(pathOf('validatingadmissionpolicybindings', { name: OURS }));
  if (!binding) return warning('its admission policy is missing', INSTALL);
  const policy = await kube.find<{ spec?: object }>(pathOf('validatingadmissionpolicies', { name: OURS }));
  if (policy && !JSON.stringify(policy.spec).includes(KEYS.seal))
    return failed(`its admission policy refuses the seal, ${WITHOUT_SEALS}`, INSTALL);
  if (permissions.status !== 'ok') return permissions;
  return satisfies(policy?.spec, admissionPolicySpec(powersOf(ports.config, [])))
    ? ok('it has each permission, and its admission policy')
    : warning(
        'its admission policy was made for another version or configuration',
        'Run drainward install with the same configuration as the stack.',
      );
}

export async function checkSeal(kube: Kube, observer: Observer): Promise<CheckResult> {
  const { nodes, profile } = observer.snapshot();
  if (!nodes[0] || isReportOnly(profile)) return skipped(nodes[0] ? 'the mode is report' : 'there is no node');
  const refusal = await findSealRefusal(kube, nodes[0]);
  return refusal === undefined
    ? ok('no admission rule refuses it')
    : failed(
        `the seal is refused, ${WITHOUT_SEALS}: ${refusal}`,
        `${INSTALL} Any other admission rule must allow the label ${KEYS.seal}.`,
      );
}

export async function checkDaemonPods(kube: Kube, observer: Observer): Promise<CheckResult> {
  const snapshot = observer.snapshot();
  const pods = needingGuard(await new PodScan(kube, snapshot).everywhere(), snapshot).map(
    ({ namespace, name }) => `${namespace}/${name}`,
  );
  if (pods.length === 0) return ok('each is protected from the autoscaler');
  return warning(
    `the autoscaler could evict ${counted(pods.length, 'unprotected pod')}: ${some(pods)}`,
    isReportOnly(snapshot.profile)
      ? 'A sweep protects them once the mode is enforce.'
      : 'Run drainward sweep, or check that the deployed sweep runs.',
  );
}

export async function checkBudgets(observer: Observer): Promise<CheckResult> {
  await observer.budgets.load();
  const rigid = observer.budgets.items.filter(neverAllows).map(({ key }) => key);
  if (rigid.length === 0) return ok('each can allow an eviction');
  return warning(
    `these can never allow an eviction: ${some(rigid)}`,
    'Add a replica, lower minAvailable, or raise maxUnavailable.',
  );
}

export async function checkOtherHandlers(kube: Kube): Promise<CheckResult> {
  const handlerOf = ({ metadata }: WireObject): string | undefined =>
    OTHER_HANDLERS.exec(`${metadata?.name} ${metadata?.labels?.['app.kubernetes.io/name']}`)?.[1];
  const handlers = [...new Set((await kube.list(pathOf('pods'), handlerOf, { metadataOnly: true })).items)];
  if (handlers.length === 0) return ok('none runs');
  return warning(
    `${handlers.join(', ')} also drains nodes, in an order of its own`,
    'Remove it, or keep it to the nodes and events that drainward leaves alone.',
  );
}

export async function checkPause(observer: Observer): Promise<CheckResult> {
  const { state, nodes, config } = observer.snapshot();
  const resume = fix(
    'When the reason has passed',
    'drainward',
    'resume',
    ...(activePause({ state }) ? [] : pausedNodes(nodes).map(({ name }) => name)),
  );
  const paused = [...(activePause({ state }) ? ['the cluster'] : []), ...pausedNodes(nodes).map(({ name }) => name)];
  return paused.length === 0
    ? ok('nothing is paused')
    : warning(`paused: ${some(paused)}`, spelledOut([resume], config.reach).remedy);
}

export async function checkConditions(observer: Observer): Promise<CheckResult> {
  const { nodes, config } = observer.snapshot();
  const faults = nodes.flatMap((node) =>
    badConditions(node, config.repair).map((each) => `${node.name} has ${conditionWords(each)}`),
  );
  if (faults.length === 0) return ok('no node shows a well-known fault');
  return warning(
    some(faults),
    config.repair.length > 0
      ? 'Run drainward status to see what is done about them.'
      : 'Repair them, or have the key repair do it.',
  );
}
