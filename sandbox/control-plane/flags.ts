import { generateKeyPairSync } from 'node:crypto';
import { isAtLeast } from '../programs/versions.js';
import { type Tokens, tokenFile } from './users.js';
import type { Workspace } from './workspace.js';

const CLIENT_LIMITS = { qps: 500, burst: 1000 };

/**
 * Settings for Go's runtime, which change nothing that the programs do. They share a few cores here, where a cluster
 * gives them machines of their own. So they collect garbage less often, and have only one thread looking for work. That
 * saves a tenth of a test's processor time, but the benchmark wants the quickest API server.
 */
export const GO_SETTINGS = { quick: { GOGC: '400' }, frugal: { GOGC: '400', GOMAXPROCS: '1' } };

export const FILES = { ca: 'certs/apiserver.crt', signingKey: 'service-account.key', auditLog: 'audit.log' };

export function etcdFlags(workspace: Workspace, clientUrl: string, peerUrl: string): string[] {
  return [
    `--data-dir=${workspace.path('etcd')}`,
    `--listen-client-urls=${clientUrl}`,
    `--advertise-client-urls=${clientUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    '--unsafe-no-fsync',
    // A reset deletes everything in few transactions.
    '--max-txn-ops=1000',
  ];
}

export function apiServerFlags(
  workspace: Workspace,
  settings: { port: number; etcdUrl: string; tokens: Tokens; auditPolicy: object },
): string[] {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const key = workspace.write(FILES.signingKey, privateKey.export({ type: 'pkcs1', format: 'pem' }).toString());
  return [
    `--etcd-servers=${settings.etcdUrl}`,
    `--secure-port=${settings.port}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    // The watch cache loses events on etcd 3.4.
    '--watch-cache=false',
    `--cert-dir=${workspace.path('certs')}`,
    `--token-auth-file=${workspace.write('tokens.csv', tokenFile(settings.tokens))}`,
    '--authorization-mode=Node,RBAC',
    '--enable-admission-plugins=NodeRestriction',
    '--allow-privileged',
    // These two plugins would only make each new namespace or Node wait for a controller before it can take pods.
    '--disable-admission-plugins=ServiceAccount,TaintNodesByCondition',
    '--service-cluster-ip-range=10.96.0.0/16',
    `--service-account-key-file=${key}`,
    `--service-account-signing-key-file=${key}`,
    '--service-account-issuer=https://kubernetes.default.svc',
    `--audit-policy-file=${workspace.write('audit-policy.json', settings.auditPolicy)}`,
    `--audit-log-path=${workspace.path(FILES.auditLog)}`,
    '--audit-log-maxsize=100000',
  ];
}

export function controllerManagerFlags(workspace: Workspace, kubeconfig: string): string[] {
  return [
    `--kubeconfig=${kubeconfig}`,
    '--leader-elect=false',
    '--secure-port=0',
    `--kube-api-qps=${CLIENT_LIMITS.qps}`,
    `--kube-api-burst=${CLIENT_LIMITS.burst}`,
    `--service-account-private-key-file=${workspace.path(FILES.signingKey)}`,
    `--root-ca-file=${workspace.path(FILES.ca)}`,
    `--flex-volume-plugin-dir=${workspace.path('flex-volumes')}`,
    '--pvclaimbinder-sync-period=1s',
    // The simulated kubelets send no heartbeats; they report a silent node themselves.
    '--node-monitor-grace-period=8760h',
    // The TTL controller is off, because it annotates every Node at an unpredictable moment.
    `--controllers=*,-${isAtLeast(28) ? 'ttl-controller' : 'ttl'}`,
  ];
}

export function schedulerFlags(workspace: Workspace, kubeconfig: string): string[] {
  const config = workspace.write('scheduler.json', {
    apiVersion: `kubescheduler.config.k8s.io/${isAtLeast(25) ? 'v1' : 'v1beta3'}`,
    kind: 'KubeSchedulerConfiguration',
    clientConnection: { kubeconfig, ...CLIENT_LIMITS },
    leaderElection: { leaderElect: false },
    // A preferred node always wins while it can take the pod: that is how the builders place workloads.
    percentageOfNodesToScore: 100,
    profiles: [{ plugins: { score: { enabled: [{ name: 'NodeAffinity', weight: 100 }] } } }],
  });
  return [`--config=${config}`, '--secure-port=0'];
}
