import { hasCode, isDenied } from '../aws/calls.js';
import { carriesRolls, mayTreat } from '../config/schema.js';
import { isReportOnly } from '../decide/facts/pause.js';
import { Failure, isTransient, messageOf } from '../errors.js';
import { trialEvent } from '../events/types.js';
import type { Check } from '../model/check.js';
import { observing } from '../observe/observer.js';
import { OWNERS } from '../owners/index.js';
import { endingsNeeded } from '../setup/checks/aws.js';
import { failed, ok } from '../setup/checks/check.js';
import { checkPermissions } from '../setup/checks/cluster.js';
import { DAY, SECOND } from '../time.js';
import { within } from '../wait.js';
import type { FunctionPorts } from './function-ports.js';

export type Role = 'intake' | 'step' | 'sweep';

/** Two functions check themselves in turn, and intake must still be waiting when they have. */
const ANSWERS_WITHIN = 20 * SECOND;
/** AWS checks the caller's right before it looks for the thing that is named, so these prove a right and touch nothing. */
const NO_INSTANCE = 'i-00000000000000000';
const NO_EVENT = 'instance-event-00000000000000000';
const NO_NAME = 'drainward-doctor';

/** Makes the calls that this function's work needs, each in a form that harms nothing. */
export async function checkRole(ports: FunctionPorts, role: Role, trial: string): Promise<Check> {
  const faults = await Promise.all(
    Object.entries(callsOf(ports, role, trial)).map(([what, call]) =>
      call
        ? within(
            ANSWERS_WITHIN,
            call().then(() => '', messageOf),
          ).then((fault) => fault ?? `${what} does not answer`)
        : '',
    ),
  );
  const found = [...new Set(faults.filter(Boolean))];
  const remedy =
    'Run drainward install, and deploy the stack again. If that does not help, look for a permissions boundary, a service control policy or a missing VPC endpoint.';
  return {
    name: `${role} function`,
    ...(found.length === 0
      ? ok('its role reaches the cluster, and may make its calls to AWS')
      : failed(found.join('; '), remedy)),
  };
}

function callsOf(ports: FunctionPorts, role: Role, trial: string): Record<string, false | (() => Promise<unknown>)> {
  const { aws, bus, executions, config, clusterName, signal } = ports;
  const isSweep = role === 'sweep';
  return {
    'the cluster': () => tryCluster(ports, role),
    'ec2:DescribeInstances': async () => (await aws.ec2()).byIds([NO_INSTANCE], signal),
    'autoscaling:DescribeAutoScalingInstances': async () =>
      (await aws.autoScaling()).memberships([NO_INSTANCE], signal),
    'autoscaling:DescribeLifecycleHooks': async () => (await aws.autoScaling()).hooks(NO_NAME, signal),
    'autoscaling:RecordLifecycleActionHeartbeat': !isSweep && (() => tryHook(ports, 'heartbeat')),
    'autoscaling:CompleteLifecycleAction': !isSweep && (() => tryHook(ports, 'complete')),
    'autoscaling:SetDesiredCapacity': !isSweep && mayTreat('replace', config) && (() => tryGroup(ports)),
    'ec2:ModifyInstanceEventStartTime': isSweep && config.rescheduleMaintenance && (() => tryMove(ports)),
    'Elastic Load Balancing': role === 'step' && config.waitForLoadBalancers && (() => tryBalancers(ports)),
    'events:PutEvents': () => bus.put([trialEvent(isSweep ? { cluster: clusterName, trial } : undefined)], signal),
    'states:StartExecution':
      (role === 'step' || (isSweep && carriesRolls(config))) && (() => executions.echo(`${trial}-${role}`, signal)),
    'states:DescribeExecution': (isSweep || carriesRolls(config)) && (() => executions.describe(trial, signal)),
    'states:ListExecutions': isSweep && (() => executions.running(signal)),
  };
}

/** On EKS each role has an access entry of its own, so one function's access says nothing of another's. */
function tryCluster(ports: FunctionPorts, role: Role): Promise<void> {
  return observing(ports, async (observer) => {
    observer.focusOn([], { includesCordoned: false });
    await observer.load({ withMachines: true });
    const { status, detail } = await checkPermissions(ports);
    if (status === 'failed') throw new Failure(`in the cluster, ${detail}`);

    const endings = isReportOnly(observer.snapshot().profile) ? [] : endingsNeeded(ports, observer);
    if (role === 'sweep' || endings.length === 0) return;
    const ec2 = await ports.aws.ec2();
    const ids = observer.nodes.items.flatMap(({ instanceId, isControlPlane }) => (!isControlPlane && instanceId) || []);
    const worker = [...(await ec2.byIds(ids.slice(0, 20), ports.signal)).values()].find(
      ({ state, ownedBy, isManaged }) => state === 'running' && ownedBy?.includes(ports.clusterName) && !isManaged,
    );
    if (!worker) return;
    for (const ending of endings) await ec2.dryRun(ending, worker.id, ports.signal);
    if (endings.includes('stop')) await ec2.hasInstanceStore(worker, ports.signal);
  });
}

async function tryHook(
  { aws, config, clusterName, signal }: FunctionPorts,
  call: 'heartbeat' | 'complete',
): Promise<void> {
  const autoScaling = await aws.autoScaling();
  const [group] = await autoScaling.groupsOfCluster(clusterName, signal);
  if (!group) return;
  await autoScaling[call]({ group: group.name, hookName: config.hookName, instanceId: NO_INSTANCE }, signal).catch(
    (error: unknown) => hasCode(error, 'ValidationError') || Promise.reject(error),
  );
}

async function tryGroup(ports: FunctionPorts): Promise<void> {
  const [group] = await (await ports.aws.autoScaling()).groupsOfCluster(ports.clusterName, ports.signal);
  const owner =
    group && (await OWNERS.group.read(ports, { address: { kind: 'group', name: group.name }, machines: [] }));
  if (owner) await OWNERS.group.tryRights(ports, owner);
}

async function tryMove({ aws, kube, clusterName, signal }: FunctionPorts): Promise<void> {
  const events = await aws.scheduledEvents();
  const [, instances] = await Promise.all([events.list(signal), (await aws.ec2()).ofCluster(clusterName, signal)]);
  const instance = instances.find(({ state, ownedBy }) => state === 'running' && ownedBy?.includes(clusterName));
  if (!instance) return;
  await events
    .move({ instanceId: instance.id, id: NO_EVENT }, kube.now() + DAY, signal, true)
    .catch((error: unknown) => (isDenied(error) || isTransient(error)) && Promise.reject(error));
}

async function tryBalancers({ aws, clusterName, signal }: FunctionPorts): Promise<void> {
  await (await aws.balancers()).registrations(
    { clusterName, instanceIds: [NO_INSTANCE], bound: [] },
    { signal, beforeCall: async () => {} },
  );
}
