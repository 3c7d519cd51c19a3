import { isReportOnly } from '../decide/facts/pause.js';
import { podObject } from '../decide/facts/pods.js';
import { BadInput } from '../errors.js';
import { keepGuards } from '../guards/index.js';
import { isDeletingWorker, stuckDaemons } from '../guards/pure/mco.js';
import { unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import { secretName } from '../names.js';
import type { Observer } from '../observe/observer.js';
import { findClusterName } from '../observe/ownership.js';
import type { Ports } from '../observe/ports.js';
import { withAffinity } from '../openshift/mco-affinity.js';
import { readMcoDaemon } from '../openshift/mco-daemon.js';
import { scan } from '../sweep/scan.js';
import { sentence } from '../text/blockers.js';
import { affinityChange, type Change, type Proposal, refuseDuringUpgrade } from './change.js';
import { type Endpoint, storeCredentials } from './credentials.js';
import { affinityManifest, describePart, type InstalledObject, manifests, satisfies } from './manifests.js';
import { powersOf } from './permissions.js';

export interface InstallProposal extends Proposal {
  /** Everything, changed or not, for GitOps. */
  readonly manifests: object[];
}

export async function hasAdmissionPolicies(kube: Kube): Promise<boolean> {
  const served = await kube.find<{ resources?: { name: string }[] }>('/apis/admissionregistration.k8s.io/v1');
  return served?.resources?.some(({ name }) => name === 'validatingadmissionpolicies') ?? false;
}

/** Works out what `install` would change, and writes nothing. With `store`, the credentials go to Secrets Manager. */
export async function proposeInstall(
  ports: Ports,
  observer: Observer,
  options: { store?: Endpoint; isDry: boolean },
): Promise<InstallProposal> {
  const { kube } = ports;
  const { store, isDry } = options;
  await observer.load({ withMachines: true });
  if (!isDry) await refuseDuringUpgrade(kube);
  const { profile } = observer.snapshot();
  const hasPolicies = await hasAdmissionPolicies(kube);
  const parts = manifests({
    hasPolicies,
    withToken: store !== undefined,
    powers: powersOf(ports.config, observer.machines.all),
  });
  const changes = (await Promise.all(parts.map((part) => changeFor(kube, part)))).filter(
    (change) => change !== undefined,
  );
  const notes = hasPolicies
    ? []
    : ['This cluster has no admission policies (Kubernetes 1.30), so RBAC alone limits the account.'];

  const affinity = await affinityChange(kube, 'add a node affinity to', withAffinity);
  const isApplied = affinity && !isReportOnly(profile);
  if (isApplied) changes.push(affinity);
  else if (affinity) notes.push('The MCO affinity is left out, because the mode is report.');
  if (isApplied) notes.push(...(await stallWarnings(kube, observer)));
  if (store) {
    const clusterName = await findClusterName(ports, observer);
    if (!clusterName)
      throw new BadInput('The secret is named for the cluster, whose name is not known. Give --cluster.');
    const name = secretName(clusterName);
    changes.push({
      text: `store the account's token for ${store.server} in the AWS secret ${name}`,
      make: () => storeCredentials(kube, name, store),
    });
  }

  const patch = isApplied ? [affinityManifest(affinity.terms)] : [];
  return {
    changes,
    notes: [...notes, ...(await firstSweep(ports, observer))],
    manifests: [...parts.map(({ manifest }) => manifest), ...patch],
  };
}

/** Adding the affinity restarts the daemon, and on a small cluster one pod that cannot stop holds that rollout up. */
async function stallWarnings(kube: Kube, observer: Observer): Promise<string[]> {
  const deleting = new Set(
    observer
      .subjects()
      .filter(isDeletingWorker)
      .map(({ node }) => node?.name),
  );
  const pods = (await readMcoDaemon(kube))?.pods ?? [];
  const stuck = stuckDaemons(pods, observer.snapshot());
  return pods
    .filter((pod) => stuck.includes(pod) || deleting.has(pod.node))
    .map(
      (pod) =>
        `Warning: this starts a rollout of the MCO's daemon, which ${podObject(pod)} will stall if it cannot stop. Finishing the Machine of node/${pod.node} clears that.`,
    );
}

async function changeFor(kube: Kube, part: InstalledObject): Promise<Change | undefined> {
  const { resource, manifest } = part;
  const path = pathOf(resource, manifest.metadata);
  const live = await kube.find(path);
  if (satisfies(live, manifest)) return undefined;
  if (live) return { text: `update ${describePart(part)}`, make: () => kube.patch(path, manifest) };
  const collection = pathOf(resource, { namespace: manifest.metadata.namespace });
  return { text: `create ${describePart(part)}`, make: () => kube.create(collection, manifest).catch(unless(409)) };
}

async function firstSweep(ports: Ports, observer: Observer): Promise<string[]> {
  const [{ hints, findings, notes, problems }, guards] = await Promise.all([
    scan(ports, observer),
    keepGuards(ports, observer, { isDry: true }),
  ]);
  const lines = [
    ...guards.notes,
    ...hints.map(
      ({ cause, node, machine, instanceId }) =>
        `would take up ${cause} on ${machine?.name ?? node?.name ?? instanceId}`,
    ),
    ...findings.map((finding) => `would report: ${sentence(finding)}`),
    ...notes,
    ...problems,
    ...guards.problems,
  ];
  return (lines.length > 0 ? lines : ['would change nothing']).map((line) => `The first sweep: ${line}`);
}
