import { type ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { assertContained, HOME, PROGRAMS } from './containment.js';
import { IMAGE } from './image.js';

const SOCKET = '/run/runtime.sock';

/** A node's PID 1. Each line of input restarts the kubelet, and the end of the input cuts the power. */
const INIT = `
hostname "$1"
mount -t tmpfs tmpfs /run
mount --bind lib /var/lib
mount --bind log /var/log
mount --bind boot-id /proc/sys/kernel/random/boot_id
mount --make-rshared /
ip address replace "$2/32" dev lo
containerd --config containerd.toml >>containerd.log 2>&1 &
ctr --address ${SOCKET} --connect-timeout 60s --namespace k8s.io images import --snapshotter native "$4"
while :; do
  kubelet --config kubelet.json --kubeconfig "$3" --node-ip "$2" &
  read -r _
  kill -9 $!
  wait $! || :
done`;

const CONTAINERD = `
version = 2
root = "/var/lib/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "${SOCKET}"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${IMAGE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni.bin_dir = "${PROGRAMS}"
cni.conf_dir = "/var/lib/cni"
`;

const NETWORK = { cniVersion: '0.4.0', name: 'loopback', plugins: [{ type: 'loopback' }] };

const KUBELET = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  containerRuntimeEndpoint: `unix://${SOCKET}`,
  featureGates: { KubeletInUserNamespace: true },
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  makeIPTablesUtilChains: false,
  oomScoreAdj: 0,
  localStorageCapacityIsolation: false,
  resolvConf: '',
  address: '127.0.0.1',
  healthzPort: 0,
  volumePluginDir: '/var/lib/volume-plugins',
  // The machine's swap, memory and disk are not the node's concern.
  failSwapOn: false,
  evictionHard: { 'memory.available': '0%' },
  imageGCHighThresholdPercent: 100,
};

export interface NodeHostOptions {
  readonly name: string;
  /** Chooses the address and the port, so no two hosts may share it. */
  readonly number: number;
  readonly kubeconfig: string;
  readonly image: string;
}

/** One node's containerd and kubelet, in namespaces nested inside the containment. */
export class NodeHost {
  private readonly folder: string;
  private init: ChildProcess | undefined;

  constructor(private readonly options: NodeHostOptions) {
    assertContained();
    this.folder = join(HOME, 'nodes', options.name);
    for (const name of ['lib/cni', 'log']) mkdirSync(join(this.folder, name), { recursive: true });
    this.write('containerd.toml', CONTAINERD);
    this.write('lib/cni/loopback.conflist', JSON.stringify(NETWORK));
    this.write('kubelet.json', JSON.stringify({ ...KUBELET, port: 10_250 + options.number }));
  }

  get kubeletFolder(): string {
    return join(this.folder, 'lib/kubelet');
  }

  /** Gives the new boot id. */
  boot(): string {
    const { name, number, kubeconfig, image } = this.options;
    const bootId = randomUUID();
    this.write('boot-id', `${bootId}\n`);
    const log = openSync(join(this.folder, 'kubelet.log'), 'a');
    const namespaces = ['--mount', '--pid', '--uts', '--ipc', '--fork', '--kill-child', '--mount-proc'];
    const init = ['sh', '-ec', INIT, 'init', name, `192.0.2.${number}`, kubeconfig, image];
    this.init = spawn('unshare', [...namespaces, ...init], { cwd: this.folder, stdio: ['pipe', log, log] });
    closeSync(log);
    return bootId;
  }

  restartKubelet(): void {
    this.init?.stdin?.write('\n');
  }

  async powerOff(): Promise<void> {
    if (this.init?.exitCode !== null) return;
    this.init.stdin?.end();
    await once(this.init, 'exit');
  }

  /** The end of the kubelet's log, which also has the errors of the boot. */
  lastWords(): string {
    return readFileSync(join(this.folder, 'kubelet.log'), 'utf8').trimEnd().split('\n').slice(-15).join('\n');
  }

  private write(name: string, content: string): void {
    writeFileSync(join(this.folder, name), content);
  }
}
