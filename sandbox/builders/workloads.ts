import { randomUUID } from 'node:crypto';
import { type Api, ignoring } from '../api/client.js';
import { isReady, keyOf, type Node, type Pod, repelsPods } from '../api/objects.js';
import type { View } from '../api/view.js';
import { BEHAVIOUR } from '../simulators/behaviour.js';
import { kubeletTimes } from '../simulators/kubelet-times.js';
import { DRIVER, volumeName } from '../simulators/volume-names.js';
import { waitFor } from '../wait.js';
import { type PodOptions, podTemplate, preferring } from './pod-template.js';

export interface Placed extends PodOptions {
  /** The node to run on. */
  readonly on?: string;
  readonly replicas?: number;
}

/** Creates workloads. Each method resolves once its pods run. */
export class Workloads {
  private claims = 0;

  constructor(
    private readonly api: Api,
    private readonly view: View,
  ) {}

  async namespace(name: string): Promise<void> {
    await this.api.create('namespaces', { metadata: { name } }).catch(ignoring(409));
  }

  /** By default the pod has an owner for which no controller runs, so it is not bare, and nothing replaces it. */
  async pod(options: Placed & { on: string; bare?: boolean; owner?: object; finalizers?: string[] }): Promise<Pod> {
    const { name, namespace, on, finalizers } = options;
    const { metadata, spec } = podTemplate(options);
    const owner = {
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      name,
      uid: randomUUID(),
      controller: true,
      ...options.owner,
    };
    const ownerReferences = options.bare ? undefined : [owner];
    const manifest = {
      metadata: { ...metadata, name, namespace, ownerReferences, finalizers },
      spec: { ...spec, nodeName: on },
    };
    const created = await this.api.create('pods', manifest);
    const running = (): Pod | false => {
      const pod = this.view.pods.get(keyOf(created));
      return pod?.metadata.uid === created.metadata.uid && pod.status?.phase === 'Running' && pod;
    };
    const timeoutMs = 10_000 + kubeletTimes.reportEvery;
    if (options.claims && !(await waitFor(running, { timeoutMs }).catch(() => false))) {
      // If the attach-detach controller hears of a pod before its node, it looks again only when the pod changes.
      await this.api.patch('pods', keyOf(created), { metadata: { annotations: { 'sandbox/nudged': 'true' } } });
    }
    return waitFor(running, { what: `pod ${name} to run` });
  }

  /** `rollout` has any other fields of its spec, such as `strategy`. */
  deployment(options: Placed & { readonly rollout?: object }): Promise<Pod[]> {
    const { replicas = 1, rollout } = options;
    return this.controller('deployments', options, { replicas, ...rollout }, replicas);
  }

  /**
   * A Service that selects the pods labelled `app: <name>`. It has no cluster IP, because a reset would not free the
   * address.
   */
  async service(name: string, selector: object = { app: name }): Promise<void> {
    await this.api.create('services', {
      metadata: { name },
      spec: { clusterIP: 'None', selector, ports: [{ port: 80 }] },
    });
  }

  /** `set` has any other fields of its spec, such as `volumeClaimTemplates`. */
  statefulSet(options: Placed & { readonly set?: object }): Promise<Pod[]> {
    return this.controller(
      'statefulsets',
      options,
      { serviceName: options.name, replicas: options.replicas ?? 1, ...options.set },
      options.replicas ?? 1,
    );
  }

  /** `job` has any other fields of its spec, such as `backoffLimit`. */
  job(options: Placed & { readonly job?: object }): Promise<Pod[]> {
    const spec = { restartPolicy: 'Never', ...options.spec };
    return this.controller(
      'jobs',
      { ...options, spec, labels: { 'job-name': options.name, ...options.labels } },
      { manualSelector: true, ...options.job },
      1,
    );
  }

  /** Give `nodeCount` if its spec selects only some nodes. */
  daemonSet(options: PodOptions & { readonly strategy?: object; readonly nodeCount?: number }): Promise<Pod[]> {
    const takesIt = (node: Node): boolean => options.toleratesAll === true || !repelsPods(node);
    return this.controller(
      'daemonsets',
      options,
      { updateStrategy: options.strategy },
      options.nodeCount ?? this.view.nodes.all().filter(takesIt).length,
    );
  }

  /** A pod with a volume can stop only while this runs on its node. */
  csiPlugin(options: Partial<PodOptions> = {}): Promise<Pod[]> {
    return this.daemonSet({
      name: 'ebs-csi-node',
      ...options,
      annotations: { [BEHAVIOUR.csiPlugin]: 'true', ...options.annotations },
    });
  }

  /** A bound claim with its EBS volume. The name is made unique: the controller manager remembers volumes across resets. */
  async claim(
    stem = 'data',
    { namespace = 'default', zone, mode = 'ReadWriteOnce' }: { namespace?: string; zone?: string; mode?: string } = {},
  ): Promise<string> {
    const name = `${stem}-${++this.claims}`;
    const volume = volumeName(name);
    const shared = { accessModes: [mode], storageClassName: '' };
    const inZone = { matchExpressions: [{ key: 'topology.kubernetes.io/zone', operator: 'In', values: [zone] }] };
    await this.api.create('persistentvolumes', {
      metadata: { name: volume },
      spec: {
        ...shared,
        capacity: { storage: '1Gi' },
        csi: { driver: DRIVER, volumeHandle: volume },
        claimRef: { namespace, name },
        nodeAffinity: zone && { required: { nodeSelectorTerms: [inZone] } },
      },
    });
    const spec = { ...shared, volumeName: volume, resources: { requests: { storage: '1Gi' } } };
    await this.api.create('persistentvolumeclaims', { metadata: { name, namespace }, spec });
    const isBound = async (): Promise<boolean> =>
      (await this.api.get('persistentvolumeclaims', `${namespace}/${name}`)).status?.phase === 'Bound';
    await waitFor(isBound, { what: `claim ${name} to bind` });
    return name;
  }

  /** Covers the pods labelled `app: <app>`, and resolves once its status counts them. */
  async budget({
    name,
    app = name,
    namespace = 'default',
    ...spec
  }: {
    name: string;
    app?: string;
    namespace?: string;
    [field: string]: unknown;
  }): Promise<void> {
    await this.api.create('poddisruptionbudgets', {
      metadata: { name, namespace },
      spec: { selector: { matchLabels: { app } }, ...spec },
    });
    const isCounted = (): boolean => {
      const status = this.view.budgets.get(`${namespace}/${name}`)?.status;
      return (
        status?.observedGeneration === 1 && status.currentHealthy === this.podsOf(app, namespace).filter(isReady).length
      );
    };
    await waitFor(isCounted, { what: `budget ${name} to be counted` });
  }

  podsOf(app: string, namespace = 'default'): Pod[] {
    return this.view.pods
      .all()
      .filter(({ metadata }) => metadata.labels?.app === app && metadata.namespace === namespace);
  }

  private async controller(
    resource: 'deployments' | 'statefulsets' | 'daemonsets' | 'jobs',
    options: Placed,
    spec: object,
    count: number,
  ): Promise<Pod[]> {
    const { name, namespace } = options;
    const template = preferring(options.on, podTemplate(options));
    await this.api.create(resource, {
      metadata: { name, namespace },
      spec: { ...spec, selector: { matchLabels: { app: name } }, template },
    });
    const running = (): Pod[] | false => {
      const pods = this.podsOf(name, namespace).filter(({ status }) => status?.phase === 'Running');
      return pods.length >= count && pods;
    };
    return waitFor(running, { what: `${count} pods of ${name} to run`, timeoutMs: 180_000 });
  }
}
