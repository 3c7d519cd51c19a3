import { join } from 'node:path';
import { Operators } from './admission/operators.js';
import { Webhooks } from './admission/webhooks.js';
import type { Api } from './api/client.js';
import { installCrds } from './api/crds.js';
import { hasCondition, instanceIdOf } from './api/objects.js';
import { CLUSTER_API_KINDS, type ClusterApiResource } from './api/resources.js';
import { View } from './api/view.js';
import type { WorkQueue } from './api/work-queue.js';
import { type AwsStandIn, type Instance, type InstanceState, startAws } from './aws/index.js';
import { CLUSTER_TAGS, GROUP, Nodes } from './builders/nodes.js';
import { Workloads } from './builders/workloads.js';
import { ControlPlane, type Identity } from './control-plane/index.js';
import { type KubectlOptions, type KubectlResult, runKubectl } from './control-plane/kubectl.js';
import { Snapshot } from './control-plane/snapshot.js';
import { startKubernetesProxy } from './faults/index.js';
import type { DeletionController } from './machines/controller.js';
import { OtherMachines } from './machines/index.js';
import { NAMESPACES, OPENSHIFT_KINDS, OpenShift } from './openshift/index.js';
import { Pools } from './pools/index.js';
import { findPrograms, type Programs } from './programs/index.js';
import { type AuditLog, auditPolicy } from './records/audit.js';
import { History } from './records/history.js';
import { Attacher } from './simulators/attacher.js';
import { BalancerControllers } from './simulators/balancer-controllers.js';
import { HealthAgents } from './simulators/health-agents.js';
import { REAL_KUBELET_TIMES } from './simulators/kubelet-times.js';
import { Kubelets } from './simulators/kubelets.js';
import { waitFor } from './wait.js';

export interface Kinds {
  /** Installs OpenShift's kinds: those in DRAINWARD_CRD_DIR if it is set, or else the project's own. */
  readonly openshift?: boolean;
  /** Installs Cluster API's Machines in this version, and Karpenter's NodeClaims, from that folder's `machines`. */
  readonly otherMachines?: 'v1beta1' | 'v1beta2';
  /** Installs the MachineSets and MachineDeployments of those kinds too. Cluster API's need `v1beta2`. */
  readonly owners?: boolean;
  /** Installs the AWS Load Balancer Controller's TargetGroupBindings, and EKS Auto Mode's. */
  readonly targetGroupBindings?: boolean;
}

export interface SandboxOptions extends Kinds {
  /** Keeps no history and a short audit log, for the benchmark. */
  readonly lean?: boolean;
  readonly apiServerFlags?: readonly string[];
}

export interface InstanceChange {
  readonly id: string;
  readonly state: InstanceState;
  readonly at: number;
}

/** A real control plane on loopback, with simulated kubelets, CSI attacher, OpenShift controllers and AWS. */
export class Sandbox {
  readonly api: Api;
  readonly view: View;
  readonly audit: AuditLog;
  readonly history = new History();
  readonly nodes: Nodes;
  readonly add: Workloads;
  readonly kubelets: Kubelets;
  readonly agents: HealthAgents;
  readonly attacher: Attacher;
  readonly openshift: OpenShift;
  readonly machines: OtherMachines;
  readonly balancers: BalancerControllers;
  readonly webhooks: Webhooks;
  readonly operators: Operators;
  readonly pools: Pools;
  instanceChanges: InstanceChange[] = [];
  /** What the simulators could not do. Anything here is a fault in the sandbox. */
  faults: unknown[] = [];
  private baseline: Snapshot | undefined;

  private constructor(
    readonly programs: Programs,
    readonly plane: ControlPlane,
    readonly aws: AwsStandIn,
    clusterApi: ClusterApiResource,
  ) {
    const report = (error: unknown): void => void this.faults.push(error);
    this.api = plane.apiAs('admin');
    this.view = new View(this.api, clusterApi);
    this.audit = plane.audit;
    this.nodes = new Nodes(this.api, this.view, aws);
    this.add = new Workloads(this.api, this.view);
    this.kubelets = new Kubelets(plane.apiAs('kubelet'), this.view, report);
    this.agents = new HealthAgents(plane.apiAs('kubelet'), report);
    this.attacher = new Attacher(plane.apiAs('attacher'), this.view, report);
    this.balancers = new BalancerControllers(this.api, this.view, aws);
    this.webhooks = new Webhooks(this.api, plane);
    this.openshift = new OpenShift(plane, this.view, this.add, this.webhooks, aws, report);
    this.machines = new OtherMachines(this.api, plane.apiAs('machine-controller'), this.view, aws, report);
    this.operators = new Operators(plane.apiAs('operator'), this.view, this.webhooks, report);
    const { view, nodes, kubelets } = this;
    this.pools = new Pools({ api: plane.apiAs('machine-controller'), view, aws, nodes, kubelets, report });
    aws.onStateChange((instance) => this.followInstance(instance).catch(report));
    aws.onPower((instance, isOn) => this.followReboot(instance, isOn).catch(report));
  }

  static async start(options: SandboxOptions = {}): Promise<Sandbox> {
    const { lean = false, apiServerFlags = [] } = options;
    const programs = await findPrograms();
    const plane = await ControlPlane.start({
      programs,
      auditPolicy: auditPolicy(lean),
      apiServerFlags,
      isFrugal: !lean,
    });
    return Sandbox.on(programs, plane, options);
  }

  private static async on(programs: Programs, plane: ControlPlane, options: SandboxOptions): Promise<Sandbox> {
    const { openshift = false, otherMachines, lean = false } = options;
    const clusterApi = `cluster-api-${otherMachines ?? 'v1beta2'}` as const;
    const sandbox = new Sandbox(programs, plane, await startAws(), clusterApi);
    try {
      const folder = process.env.DRAINWARD_CRD_DIR;
      const [own, others] = [
        openshift ? OPENSHIFT_KINDS : [],
        otherMachines ? ([clusterApi, ...Object.values(CLUSTER_API_KINDS[clusterApi]), 'nodeclaims'] as const) : [],
      ];
      await Promise.all([
        options.targetGroupBindings &&
          installCrds(sandbox.api, ['targetgroupbindings', 'auto-mode-bindings'], undefined),
        openshift && installCrds(sandbox.api, options.owners ? [...own, 'machinesets'] : own, folder),
        otherMachines &&
          installCrds(
            sandbox.api,
            options.owners ? [...others, 'machinedeployments', 'cluster-api-sets'] : others,
            folder && join(folder, 'machines'),
          ),
        ...(openshift ? NAMESPACES : []).map((name) => sandbox.add.namespace(name)),
      ]);
      if (!lean) sandbox.history.follow(sandbox.view);
      await sandbox.view.start([...own, ...others]);
      await sandbox.keepAsBaseline();
      sandbox.addGroup();
      return sandbox;
    } catch (error) {
      await sandbox.stop();
      throw error;
    }
  }

  /** The whole environment for a program that is to reach this sandbox, and nothing else. */
  env(identity: Identity = 'drainward'): Record<string, string> {
    return { ...this.aws.env, KUBECONFIG: this.plane.kubeconfig(identity), HOME: this.plane.workspace.folder };
  }

  kubectl(args: string[], options?: KubectlOptions): Promise<KubectlResult> {
    return runKubectl(this.programs.kubectl, this.plane, args, options);
  }

  startProxy(): ReturnType<typeof startKubernetesProxy> {
    const { server, workspace } = this.plane;
    return startKubernetesProxy({
      url: server,
      certFile: workspace.path('certs/apiserver.crt'),
      keyFile: workspace.path('certs/apiserver.key'),
    });
  }

  /** Makes the cluster as it is now the one that `reset` goes back to. It must have no node or pod yet. */
  async keepAsBaseline(): Promise<void> {
    // Wait for the objects that the controllers put in each namespace. Otherwise every reset would remove them, and the
    // controllers would create them again.
    for (const { metadata } of await this.api.list('namespaces')) {
      await waitFor(() => this.api.find('serviceaccounts', `${metadata.name}/default`));
      await waitFor(() => this.api.find('configmaps', `${metadata.name}/kube-root-ca.crt`));
    }
    this.baseline = await Snapshot.take(this.plane.etcdUrl);
  }

  async reset(): Promise<void> {
    await this.pools.stop();
    for (const controller of this.controllers) controller.stop();
    this.openshift.autoscaler.release = '4.11';
    this.operators.reset();
    this.agents.reset();
    this.webhooks.reset();
    await Promise.all(this.queues.map((queue) => queue.pause()));
    this.aws.reset();
    await this.baseline?.restore();
    await waitFor(() => this.view.isEmpty(), { what: 'the watches to see an empty cluster' });
    for (const part of [this.kubelets, this.attacher, this.history, this.audit]) part.reset();
    this.instanceChanges = [];
    this.faults = [];
    this.addGroup();
    for (const queue of this.queues) queue.resume();
  }

  /** Ends this sandbox, and starts a new one with these kinds on its API server. That costs far less than `start`. */
  async replace(kinds: Kinds): Promise<Sandbox> {
    try {
      await this.stopSimulators();
      await this.plane.renew();
    } catch (error) {
      await this.plane.stop();
      throw error;
    }
    return Sandbox.on(this.programs, this.plane, kinds);
  }

  async stop(): Promise<void> {
    await Promise.all([this.stopSimulators(), this.plane.stop()]);
  }

  private async stopSimulators(): Promise<void> {
    await this.pools.stop();
    for (const controller of this.controllers) controller.stop();
    this.operators.reset();
    this.agents.reset();
    this.view.stop();
    await Promise.all([...this.queues.map((queue) => queue.pause()), this.aws.stop(), this.webhooks.stop()]);
  }

  get controllers(): DeletionController[] {
    return [this.openshift.machineController, this.machines.clusterApi, this.machines.karpenter];
  }

  private get queues(): WorkQueue[] {
    return [...this.kubelets.queues, this.attacher.queue, ...this.controllers.map(({ queue }) => queue)];
  }

  private addGroup(): void {
    this.aws.addGroup({ name: GROUP, tags: CLUSTER_TAGS, hooks: [{ name: 'drainward', heartbeatTimeout: 300 }] });
  }

  /** Makes a node's kubelet healthy while its instance runs, and silent otherwise. */
  private async followInstance({ id, state }: Instance): Promise<void> {
    this.instanceChanges.push({ id, state, at: Date.now() });
    const node = this.nodeOn(id);
    if (node) await this.kubelets.followInstance(node, state);
  }

  /** A short reboot is over before the control plane notices it. */
  private async followReboot({ id }: Instance, isOn: boolean): Promise<void> {
    const node = this.nodeOn(id);
    if (node && isOn) this.agents.followBoot(node);
    if (node && isOn) await this.kubelets.setHealth(node, 'healthy', { hasRebooted: true });
    else if (node) this.kubelets.powerOff(node, REAL_KUBELET_TIMES.powerLossNoticedAfter);
  }

  /** Of an instance's two Nodes, the kubelet has the one that is not silent. */
  private nodeOn(instanceId: string): string | undefined {
    const twins = this.view.nodes.all().filter((each) => instanceIdOf(each) === instanceId);
    return (twins.find((each) => !hasCondition(each, 'Ready', 'Unknown')) ?? twins[0])?.metadata.name;
  }
}
