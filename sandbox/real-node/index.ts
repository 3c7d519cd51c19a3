import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasCondition, type PodSpec } from '../api/objects.js';
import { type PodOptions, podTemplate } from '../builders/pod-template.js';
import type { Sandbox } from '../index.js';
import { behaves } from '../simulators/behaviour.js';
import type { JournalEntry } from '../simulators/journal.js';
import { kubeletTimes } from '../simulators/kubelet-times.js';
import { volumesOf } from '../simulators/volume-names.js';
import { waitFor } from '../wait.js';
import { HOME } from './containment.js';
import { serveCsi } from './csi-plugin.js';
import { NodeHost } from './host.js';
import { buildImage, IMAGE } from './image.js';

type Container = PodSpec['containers'][number];

/** A container's process. Its output is a connection to the journal, so the journal also sees it being killed. */
const PROCESS = `
trap 'echo "$POD sigterm $ROLE"; (sleep "$STOP_SECONDS"; kill -USR1 1) &' TERM
trap 'echo "$POD stopped $ROLE"; exit 0' USR1
echo "$POD started $ROLE"
while :; do sleep 86400 & wait $!; done`;

/** Real kubelets in place of a sandbox's simulated ones. The CSI attacher stays simulated. */
export class RealKubelets {
  /** What the containers and the CSI plugins have seen. */
  readonly journal: JournalEntry[] = [];
  private readonly hosts = new Map<string, NodeHost>();
  private readonly image = buildImage(join(HOME, 'image'));
  private readonly server = createServer((socket) => this.hear(socket));

  private constructor(private readonly sandbox: Sandbox) {}

  static async takeOver(sandbox: Sandbox): Promise<RealKubelets> {
    await Promise.all(sandbox.kubelets.queues.map((queue) => queue.pause()));
    const kubelets = new RealKubelets(sandbox);
    await once(kubelets.server.listen(0, '127.0.0.1'), 'listening');
    return kubelets;
  }

  /** Starts the kubelet of a Node, and resolves when it has reported that it is Ready. */
  async add(name: string): Promise<void> {
    const kubeconfig = this.sandbox.plane.kubeconfig('kubelet');
    this.hosts.set(name, new NodeHost({ name, number: this.hosts.size + 1, kubeconfig, image: this.image }));
    await this.boot(name);
  }

  restart(name: string): void {
    this.host(name).restartKubelet();
  }

  async reboot(name: string): Promise<void> {
    await this.host(name).powerOff();
    await this.boot(name);
  }

  private host(name: string): NodeHost {
    const host = this.hosts.get(name);
    if (!host) throw new Error(`${name} has no real kubelet`);
    return host;
  }

  /** The part of a pod's spec that makes a process behave as these options make a simulated one behave. */
  spec(options: PodOptions): Partial<PodSpec> {
    const { namespace = 'default', stopMs, preStopMs = 0, sidecarStopMs } = options;
    const connect = ['nc', '127.0.0.1', String((this.server.address() as AddressInfo).port), '-e', 'sh', '-c'];
    const preStop = { exec: { command: [...connect, `echo "$POD prestop"; exec sleep ${preStopMs / 1000}`] } };
    const runnable = (container: Container, role: string, needsMs = 0): Container => ({
      ...container,
      image: IMAGE,
      imagePullPolicy: 'Never',
      command: [...connect, PROCESS],
      env: [
        { name: 'NAME', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
        { name: 'POD', value: `${namespace}/$(NAME)` },
        { name: 'ROLE', value: role },
        { name: 'STOP_SECONDS', value: String(needsMs / 1000) },
      ],
      lifecycle: container.lifecycle && { preStop },
    });
    const { spec } = podTemplate(options);
    return {
      ...spec,
      hostNetwork: true,
      containers: spec.containers.map((container) => runnable(container, '', stopMs)),
      initContainers: spec.initContainers?.map((container) => runnable(container, 'sidecar-', sidecarStopMs)),
    };
  }

  private async boot(name: string): Promise<void> {
    const bootId = this.host(name).boot();
    const isUp = (): boolean => {
      const node = this.sandbox.view.nodes.get(name);
      return node?.status?.nodeInfo?.bootID === bootId && hasCondition(node, 'Ready');
    };
    await waitFor(isUp, { what: `the kubelet of ${name}`, timeoutMs: 120_000 }).catch((cause: Error) => {
      throw new Error(`${cause.message}:\n${this.host(name).lastWords()}`, { cause });
    });
  }

  private hear(socket: Socket): void {
    let hasStopped = false;
    createInterface(socket)
      .on('error', () => {})
      .on('line', (line) => {
        const [key = '', event, role = ''] = line.split(' ');
        const pod = this.sandbox.view.pods.get(key);
        const about = { pod: key, uid: pod?.metadata.uid ?? '', node: pod?.spec?.nodeName ?? '' };
        const note = (what = ''): void =>
          void this.journal.push({ ...about, event: (role + what) as JournalEntry['event'], at: Date.now() });
        hasStopped ||= event === 'stopped';
        note(event);
        if (event !== 'started') return;
        if (pod && behaves(pod, 'csiPlugin')) socket.once('close', this.servePlugin(about.node));
        socket.once('close', () => hasStopped || note('killed'));
      });
  }

  /** A node's plugin serves only while the plugin's pod has a process there. */
  private servePlugin(node: string): () => void {
    const unstage = async (volume: string): Promise<void> => {
      // Counting from the pod's removal keeps the order steady on a busy machine. A kubelet that kept the pod until after
      // the unstaging would still show that, a minute later.
      const isFree = (): boolean => !this.sandbox.view.podsOn(node).flatMap(volumesOf).includes(volume);
      await waitFor(isFree).catch(() => {});
      await sleep(kubeletTimes.unstage);
      this.journal.push({ pod: '', uid: '', node, volume, event: 'unstaged', at: Date.now() });
    };
    return serveCsi({ node, folder: this.host(node).kubeletFolder, unstage });
  }
}
