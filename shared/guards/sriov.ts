import { isSingleNode } from '../decide/facts/nodes.js';
import { activePause } from '../decide/facts/pause.js';
import { isNodeInScope } from '../decide/index.js';
import { unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { isSriovUpdating } from '../kubernetes/node-updates.js';
import { pathOf } from '../kubernetes/paths.js';
import type { WireObject } from '../kubernetes/wire.js';
import { KEYS, SRIOV } from '../names.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { readRelease } from '../openshift/release.js';
import { decideSriov } from './pure/sriov.js';
import { emptyReport, type GuardOptions, type GuardReport, mayGuard } from './report.js';

type WireConfig = WireObject & { spec?: { disableDrain?: boolean } };
type WireNodeState = WireObject & { status?: { syncStatus?: string } };

const PATH = pathOf('sriovoperatorconfigs', { namespace: SRIOV.namespace, name: SRIOV.config });

/** Keeps the SR-IOV operator from draining the only node, and lets it drain again once there is a second. */
export async function keepSriovGuard(
  { kube }: Ports,
  observer: Observer,
  options: GuardOptions = {},
): Promise<GuardReport> {
  const snapshot = observer.snapshot();
  const { nodes, profile } = snapshot;
  const report = emptyReport();
  const config = await kube.find<WireConfig>(PATH);
  if (!config) return report;
  const isAlone = !options.isRemoving && isNodeInScope({ ...snapshot, node: nodes[0] }) && isSingleNode(nodes, profile);
  const disableDrain = config.spec?.disableDrain;
  const isExposed = isAlone && !disableDrain;
  const decision = decideSriov({
    isSingleNode: isAlone,
    disableDrain,
    was: config.metadata?.annotations?.[KEYS.disableDrainWas],
    release: isExposed ? (await readRelease(kube)).version : undefined,
    isUpdating:
      isExposed && (nodes.some(({ isUpdatingSriov }) => isUpdatingSriov) || (await hasUpdateInProgress(kube))),
  });
  if (decision.kind === 'nothing') return report;
  if (decision.kind === 'report') return { ...report, notes: [decision.why] };

  const isSet = decision.kind === 'set';
  if (!mayGuard(snapshot, options) || (isSet && activePause({ node: nodes[0] }))) {
    return { ...report, notes: [`would ${decision.kind} SR-IOV's disableDrain`] };
  }
  const metadata = {
    resourceVersion: config.metadata?.resourceVersion,
    annotations: { [KEYS.disableDrainWas]: isSet ? decision.was : null },
  };
  await kube.patch(PATH, { metadata, spec: { disableDrain: isSet || decision.to } });
  return {
    ...report,
    changes: [isSet ? "set SR-IOV's disableDrain: this cluster has one node" : "restored SR-IOV's disableDrain"],
  };
}

async function hasUpdateInProgress(kube: Kube): Promise<boolean> {
  const isBusy = ({ metadata, status }: WireNodeState): boolean =>
    status?.syncStatus === 'InProgress' || isSriovUpdating(metadata?.annotations ?? {});
  const states = await kube
    .list(pathOf('sriovnetworknodestates', { namespace: SRIOV.namespace }), isBusy)
    .catch(unless(404));
  return states?.items.includes(true) ?? false;
}
