import { isNotSetUp } from '../aws/calls.js';
import { groupPods } from '../decide/facts/pod-groups.js';
import { isDaemonSetPod, podObject, servesLocalTraffic, workloadOf } from '../decide/facts/pods.js';
import { groupByWorkload, isServing } from '../decide/facts/replicas.js';
import { messageOf } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import { readHeartbeat } from '../kubernetes/heartbeat.js';
import { readWantedReplicas } from '../kubernetes/read-workloads.js';
import { listBindings } from '../kubernetes/target-groups.js';
import { readDrivers } from '../kubernetes/volumes.js';
import type { Node } from '../model/cluster.js';
import { NO_CONTENTS } from '../model/decision.js';
import type { NodeOwner, Unowned } from '../model/owner.js';
import type { Life, RollTurn } from '../model/roll.js';
import type { Observer } from '../observe/observer.js';
import { commonCluster } from '../observe/ownership.js';
import type { Ports } from '../observe/ports.js';
import { findOwners, readOwner } from '../owners/index.js';
import { needsNode, readClusterToFit } from '../preview/cluster-to-fit.js';
import { estimatorFor } from '../preview/pure/fit/index.js';
import { misfitWords } from '../preview/pure/fit-words.js';
import { isServicePod } from '../preview/pure/outages.js';
import { Unread } from '../preview/unread.js';
import { machineFor } from '../targets/pairing.js';
import { SECOND } from '../time.js';
import { allInOrder } from '../wait.js';
import { lifeOf } from './pure/life.js';
import { drainCauseOf, type NodeAnswers, type NodeQuestion } from './pure/scene.js';

/** An answer is asked for again after this long. */
const LASTS: Record<Exclude<NodeQuestion, 'owner'>, number> = {
  survey: 10 * SECOND,
  fit: 10 * SECOND,
  life: 3 * SECOND,
  wanted: 3 * SECOND,
  drivers: SECOND,
  balancers: 5 * SECOND,
};

const OUTLASTS_A_LOOK = 10 * SECOND;

/** Asks the cluster and AWS what a roll's decision wants to know, and keeps the answers while they are fresh. */
export class Questions {
  private readonly known = new Map<string, { uid: string; answer: NodeAnswers; until: number }>();
  private readonly asking = new Map<string, Promise<void>>();
  /** An instance that Auto Scaling holds still sends heartbeats, so a failed read must not outweigh what was seen. */
  private readonly ending = new Map<string, Life>();

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
  ) {}

  get isAsking(): boolean {
    return this.asking.size > 0;
  }

  get answers(): Map<string, NodeAnswers> {
    this.expire(OUTLASTS_A_LOOK);
    const all = new Map<string, NodeAnswers>();
    for (const { uid, answer } of this.known.values()) all.set(uid, { ...all.get(uid), ...answer });
    return all;
  }

  /** Call it before a look, not after it. On a slow link no answer would otherwise last until it is used. */
  expire(leeway = 0): void {
    for (const [id, { until }] of this.known) if (Date.now() >= until + leeway) this.known.delete(id);
  }

  /** What was true before a node's treatment says nothing of it afterwards. */
  forget(uid: string): void {
    for (const [id, each] of this.known) if (each.uid === uid) this.known.delete(id);
  }

  ask(question: NodeQuestion, turn: RollTurn, node: Node | undefined): Promise<void> {
    const id = `${turn.uid} ${question}`;
    const lasts = question === 'owner' ? this.ports.config.timings.askOwnerEvery : LASTS[question];
    const asking =
      this.asking.get(id) ??
      this.read(question, turn, node)
        .then((answer) => void this.known.set(id, { uid: turn.uid, answer, until: Date.now() + lasts }))
        .finally(() => this.asking.delete(id));
    this.asking.set(id, asking);
    return asking;
  }

  private async read(question: NodeQuestion, turn: RollTurn, node: Node | undefined): Promise<NodeAnswers> {
    const { kube } = this.ports;
    if (question === 'owner')
      return { owner: { readAt: kube.now(), found: await this.ownerOf(turn, node).catch(messageOf) } };
    if (question === 'wanted' || !node) {
      const workloads = turn.moved?.map(({ workload }) => workload) ?? [];
      const counts = await allInOrder(workloads.map((workload) => readWantedReplicas(kube, workload)));
      return { wanted: new Map(workloads.map((workload, index) => [workload, counts[index]])) };
    }
    switch (question) {
      case 'survey':
        return { survey: await this.survey(node) };
      case 'fit':
        return { fit: await this.fit(node) };
      case 'drivers':
        return { drivers: (await readDrivers(kube, node.name).catch(unless(403))) ?? null };
      case 'balancers':
        return { balancers: await this.balancersOf(node).catch(messageOf) };
      case 'life': {
        const life = await this.lifeOf(node);
        return { life: { life, heartbeatAt: life.kind === 'unknown' ? await readHeartbeat(kube, node.name) : 0 } };
      }
    }
  }

  private async ownerOf({ replacement }: RollTurn, node: Node | undefined): Promise<NodeOwner | Unowned> {
    const { ports, observer } = this;
    if (replacement) return readOwner(ports, observer, replacement.owner);
    const found = node && (await findOwners(ports, observer, [node])).get(node.uid);
    return found ?? { refusal: 'it has gone', isEnding: true };
  }

  private async fit(node: Node): Promise<NodeAnswers['fit']> {
    const { observer, ports } = this;
    const survey = await this.survey(node);
    const contents = { ...NO_CONTENTS, pods: observer.podsOn(node.name) };
    const moving = groupPods(observer.snapshot({ node, contents })).leaving.filter(
      (pod) => needsNode(pod) && isServicePod(pod),
    );
    const cluster = await readClusterToFit(ports.kube, observer.nodes.items, moving, new Unread());
    const { misfits } = estimatorFor(cluster)(moving.map((pod) => ({ pod })));
    return {
      moved: survey?.moved,
      misfits: misfits
        .filter(({ why }) => why !== 'ordinal')
        .map((misfit) => ({
          object: podObject(misfit.pod),
          message: misfitWords(misfit),
          fitsNewNode: misfit.where === 'new-node',
        })),
    };
  }

  /** This must be stored before the first eviction, because it cannot be read afterwards. */
  private async survey(node: Node): Promise<NodeAnswers['survey']> {
    const { observer } = this;
    const { kube, config } = this.ports;
    const [, drivers = [], states] = await allInOrder([
      observer.pods(node.name).refresh(),
      readDrivers(kube, node.name).catch(unless(403)),
      // As in a drain, the balancers are left out where AWS is not set up.
      config.waitForLoadBalancers &&
        this.balancersOf(node).catch((error: unknown) => (isNotSetUp(error) ? undefined : Promise.reject(error))),
    ]);
    const pods = observer.podsOn(node.name);
    const snapshot = observer.snapshot({ node, contents: { ...NO_CONTENTS, pods } });
    const leaving = groupPods(snapshot).leaving.filter(isServicePod);
    const replicas = groupByWorkload(await observer.workloads.podsIn(leaving.map(({ namespace }) => namespace)));
    return {
      moved: [...groupByWorkload(leaving)].map(([workload, own]) => ({
        workload,
        ready: replicas.get(workload)?.filter(isServing).length ?? own.length,
      })),
      before: {
        daemons: [...new Set(pods.filter((pod) => isDaemonSetPod(pod) && isServing(pod)).map(workloadOf))],
        drivers,
        balancers: [...(states || [])].filter(([, state]) => state === 'healthy').map(([name]) => name),
        mayTurnUnhealthy: leaving.some((pod) => servesLocalTraffic(pod, snapshot.localServices)) || undefined,
        keepsDrain: drainCauseOf(node) !== undefined || undefined,
      },
    };
  }

  private async balancersOf({ instanceId }: Node): Promise<Map<string, string>> {
    const { kube, aws, signal } = this.ports;
    if (!instanceId) return new Map();
    const clusterName =
      this.observer.snapshot().profile.clusterName ??
      commonCluster((await (await aws.ec2()).byIds([instanceId], signal)).values());
    const bound = (await listBindings(kube)).map(({ arn }) => arn);
    return (await aws.balancers()).statesOf(instanceId, { clusterName, bound }, { signal, beforeCall: async () => {} });
  }

  private async lifeOf(node: Node): Promise<Life> {
    const { aws, signal } = this.ports;
    const { machines } = this.observer;
    const ids = [node.instanceId ?? []].flat();
    const failures: { ec2?: string; autoScaling?: string } = {};
    const orNothing =
      (service: keyof typeof failures) =>
      (error: unknown): undefined => {
        failures[service] = messageOf(error);
      };
    const [instances, memberships] = await allInOrder([
      aws.ec2().then((ec2) => ec2.byIds(ids, signal).catch(orNothing('ec2'))),
      aws.autoScaling().then((groups) => groups.memberships(ids, signal).catch(orNothing('autoScaling'))),
      machines.refresh().catch(unless(403)),
    ]);
    const instance = instances?.get(node.instanceId ?? '');
    const life = lifeOf({
      machine: machineFor(node, machines.items),
      instance,
      membership: memberships?.[0],
      failures,
    });
    if (life.kind === 'ending') this.ending.set(node.uid, life);
    return life.kind === 'unknown' ? (this.ending.get(node.uid) ?? life) : life;
  }
}
