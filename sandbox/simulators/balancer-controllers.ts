import type { Api } from '../api/client.js';
import { instanceIdOf } from '../api/objects.js';
import type { Resource } from '../api/resources.js';
import type { View } from '../api/view.js';
import { targetGroupArn } from '../aws/balancers.js';
import type { AwsStandIn } from '../aws/index.js';
import type { Tags } from '../aws/model.js';
import { CLUSTER_TAGS } from '../builders/nodes.js';

const EXCLUSION = 'node.kubernetes.io/exclude-from-external-load-balancers';
/** Neither controller acts at once, so a target is still healthy just after its node has been labelled. */
const LAG_MS = 500;

const BINDINGS: Record<string, Resource> = { binding: 'targetgroupbindings', 'auto-mode': 'auto-mode-bindings' };

export interface BalancerOptions {
  readonly name: string;
  /**
   * `binding` is the AWS Load Balancer Controller's, and `auto-mode` is EKS Auto Mode's. The other two are the cloud
   * controller's, and carry the cluster's tag.
   */
  readonly kind: 'binding' | 'auto-mode' | 'network' | 'classic';
  /** Instance ids, or pods' addresses. */
  readonly targets: readonly string[];
  /** The deregistration delay. */
  readonly drainMs: number;
  /** How long a target that has come back takes to pass its health checks. */
  readonly checkMs?: number;
  readonly tags?: Tags;
}

/**
 * Simulates how the cloud controller and the AWS Load Balancer Controller deregister targets. Neither reacts to a
 * cordon.
 */
export class BalancerControllers {
  constructor(
    private readonly api: Api,
    view: View,
    private readonly aws: AwsStandIn,
  ) {
    view.nodes.onChange(({ type, object }) => {
      if (type === 'DELETED' || EXCLUSION in (object.metadata.labels ?? {})) this.deregister(instanceIdOf(object));
      else this.registerAgain(instanceIdOf(object));
    });
    view.pods.onChange(({ type, object }) => {
      if (type === 'DELETED' || object.metadata.deletionTimestamp) this.deregister(object.status?.podIP);
    });
  }

  async add({
    name,
    kind,
    targets,
    drainMs,
    checkMs,
    tags = kind in BINDINGS ? {} : CLUSTER_TAGS,
  }: BalancerOptions): Promise<void> {
    this.aws.balancers.set(name, {
      name,
      isClassic: kind === 'classic',
      tags,
      drainMs,
      checkMs,
      targets: targets.map((id) => ({ id, port: 30_080 })),
    });
    const resource = BINDINGS[kind];
    if (!resource) return;
    const targetType = targets[0]?.startsWith('i-') ? 'instance' : 'ip';
    const spec = { targetGroupARN: targetGroupArn(name), targetType, serviceRef: { name, port: 80 } };
    await this.api.create(resource, { metadata: { name }, spec });
  }

  private deregister(id: string | undefined): void {
    for (const { targets } of this.aws.balancers.values()) {
      for (const target of targets.filter((each) => each.id === id)) {
        if (target.backAt !== undefined) Object.assign(target, { leftAt: undefined, backAt: undefined });
        target.leftAt ??= Date.now() + LAG_MS;
      }
    }
  }

  private registerAgain(id: string | undefined): void {
    for (const { targets } of this.aws.balancers.values()) {
      for (const target of targets) if (target.id === id && target.leftAt) target.backAt ??= Date.now() + LAG_MS;
    }
  }
}
