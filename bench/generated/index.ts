import { Api } from '../../sandbox/api/client.js';
import { type AwsStandIn, startAws } from '../../sandbox/aws/index.js';
import { CLUSTER_TAGS, GROUP } from '../../sandbox/builders/nodes.js';
import { ControlPlane } from '../../sandbox/control-plane/index.js';
import { findPrograms } from '../../sandbox/programs/index.js';

import { type Population, type PopulationOptions, populate } from './population.js';
import { GeneratedServer } from './server.js';
import { keyOf } from './store.js';

const NO_AUDIT = { apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules: [{ level: 'None' }] };
/** etcd takes a request of at most 1.5 MB. */
const OBJECTS_A_TRANSACTION = 100;

/** A cluster that is too large for the sandbox. It has no controllers or kubelets, so nothing in it moves by itself. */
export class GeneratedCluster {
  /** Talks to the generated server. */
  readonly api: Api;

  private constructor(
    readonly plane: ControlPlane,
    readonly aws: AwsStandIn,
    readonly population: Population,
    readonly server: GeneratedServer,
  ) {
    this.api = new Api({ server: server.url, ca: plane.ca, token: plane.tokens.admin });
  }

  static async start(options: PopulationOptions): Promise<GeneratedCluster> {
    const programs = await findPrograms();
    const plane = await ControlPlane.start({ programs, auditPolicy: NO_AUDIT, apiServerFlags: [], isApiOnly: true });
    const [aws, population] = [await startAws(), populate(options)];
    aws.addGroup({ name: GROUP, tags: CLUSTER_TAGS, hooks: [{ name: 'drainward', heartbeatTimeout: 300 }] });
    for (const { instanceId: id, zone, name: privateDnsName } of population.hosts)
      aws.addInstance({ id, zone, privateDnsName, tags: CLUSTER_TAGS, group: GROUP });
    const server = new GeneratedServer(plane, population.collections);
    await server.start();
    return new GeneratedCluster(plane, aws, population, server);
  }

  /** The environment for a command that is to reach the cluster at this address. */
  env(server: string = this.server.url): Record<string, string> {
    const { plane, aws } = this;
    const KUBECONFIG = plane.kubeconfig({ token: plane.tokens.drainward, server });
    return { ...aws.env, KUBECONFIG, HOME: plane.workspace.folder };
  }

  /** Puts the same objects into the real API server's etcd, so that the answers of the two can be compared. */
  async copyToRealServer(): Promise<void> {
    for (const [resource, { apiVersion, kind, entries }] of this.population.collections) {
      // Nodes are stored under their name from Kubernetes' first days.
      const folder = resource === 'nodes' ? 'minions' : resource;
      for (let start = 0; start < entries.length; start += OBJECTS_A_TRANSACTION) {
        const success = entries.slice(start, start + OBJECTS_A_TRANSACTION).map((entry) => ({
          request_put: {
            key: btoa(`/registry/${folder}/${keyOf(entry)}`),
            value: btoa(JSON.stringify({ apiVersion, kind, ...entry.make() })),
          },
        }));
        const body = JSON.stringify({ success });
        const response = await fetch(`${this.plane.etcdUrl}/v3/kv/txn`, { method: 'POST', body });
        const answer = await response.text();
        if (!response.ok) throw new Error(`etcd refused the ${resource}: ${answer}`);
      }
    }
  }

  async stop(): Promise<void> {
    this.api.close();
    await this.server.stop();
    await Promise.all([this.aws.stop(), this.plane.stop()]);
  }
}
