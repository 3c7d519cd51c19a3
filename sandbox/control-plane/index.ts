import type { ChildProcess } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { Api } from '../api/client.js';
import type { Programs } from '../programs/index.js';
import { AuditLog } from '../records/audit.js';
import { waitFor } from '../wait.js';
import { apiServerFlags, controllerManagerFlags, etcdFlags, FILES, GO_SETTINGS, schedulerFlags } from './flags.js';
import { freePort } from './ports.js';
import { Snapshot } from './snapshot.js';
import { BOUND_ADMINS, kubeconfigFor, newTokens, type User } from './users.js';
import { Workspace } from './workspace.js';

export interface ControlPlaneOptions {
  readonly programs: Programs;
  readonly auditPolicy: object;
  readonly apiServerFlags: readonly string[];
  /** Starts no controller manager and no scheduler. */
  readonly isApiOnly?: boolean;
  /** Gives the API server only one thread. */
  readonly isFrugal?: boolean;
}

/** A sandbox user, or any token, optionally sent to another address such as a proxy's. */
export type Identity = User | { readonly token: string; readonly server?: string; readonly ca?: string };

const START_TIMEOUT_MS = 180_000;
/** The controller manager is up once it has created this. */
const DEFAULT_ACCOUNT = '/api/v1/namespaces/default/serviceaccounts/default';

/** etcd, the API server, the controller manager and the scheduler, on loopback. */
export class ControlPlane {
  readonly workspace = new Workspace();
  readonly tokens = newTokens();
  private readonly clients = new Map<User, Api>();
  private apiServer: ChildProcess | undefined;
  private controllers: ChildProcess[] = [];
  private atStart: { objects: Snapshot; files: string[]; groups: string[] } | undefined;
  private auditLog: AuditLog | undefined;
  private apiServerFlags: string[] = [];
  private goSettings: Record<string, string> = GO_SETTINGS.quick;
  private kubeconfigsWritten = 0;

  private constructor(
    private readonly programs: Programs,
    readonly server: string,
    readonly etcdUrl: string,
  ) {}

  static async start(options: ControlPlaneOptions): Promise<ControlPlane> {
    const [port, etcdPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
    const plane = new ControlPlane(options.programs, `https://127.0.0.1:${port}`, `http://127.0.0.1:${etcdPort}`);
    const { workspace, etcdUrl, tokens } = plane;
    try {
      workspace.run(
        options.programs.etcd,
        etcdFlags(workspace, etcdUrl, `http://127.0.0.1:${peerPort}`),
        GO_SETTINGS.frugal,
      );
      const flags = apiServerFlags(workspace, { port, etcdUrl, tokens, auditPolicy: options.auditPolicy });
      plane.apiServerFlags = [...flags, ...options.apiServerFlags];
      if (options.isFrugal) plane.goSettings = GO_SETTINGS.frugal;
      await plane.startApiServer();
      await plane.bindAdmins();
      const files = workspace.names();
      if (!options.isApiOnly) await plane.startControllers();
      plane.atStart = { files, objects: await Snapshot.take(etcdUrl), groups: await plane.apiGroups() };
      return plane;
    } catch (error) {
      await plane.stop();
      throw error;
    }
  }

  /** The API server's self-signed certificate, as PEM. */
  get ca(): string {
    return readFileSync(this.workspace.path(FILES.ca), 'utf8');
  }

  get audit(): AuditLog {
    this.auditLog ??= new AuditLog(this.workspace.path(FILES.auditLog), this.apiAs('admin'));
    return this.auditLog;
  }

  apiAs(user: User): Api {
    const client = this.clients.get(user) ?? new Api({ server: this.server, ca: this.ca, token: this.tokens[user] });
    this.clients.set(user, client);
    return client;
  }

  /** Writes a kubeconfig, and returns its path. */
  kubeconfig(identity: Identity): string {
    if (typeof identity === 'string') return this.kubeconfig({ token: this.tokens[identity] });
    const { token, server = this.server, ca = this.ca } = identity;
    return this.workspace.write(`kubeconfig-${++this.kubeconfigsWritten}`, kubeconfigFor(server, ca, token));
  }

  /** Kills the API server, and resolves when a new one is ready on the same port. */
  async restartApiServer(whileDown?: () => Promise<unknown>): Promise<void> {
    if (this.apiServer) await this.workspace.kill(this.apiServer);
    try {
      await whileDown?.();
    } finally {
      await this.startApiServer();
    }
  }

  /**
   * Puts the objects, the kinds and the folder back to how they were at the start. The API server runs on, because its
   * start is nearly the whole cost of a control plane. The controllers are replaced, because they remember nodes.
   */
  async renew(): Promise<void> {
    const { workspace, atStart } = this;
    if (!atStart) throw new Error('The control plane has not started');
    await Promise.all(this.controllers.map((child) => workspace.kill(child)));
    workspace.keepOnly(atStart.files);
    await atStart.objects.restore();
    await this.until('the added kinds to go', async () => isDeepStrictEqual(await this.apiGroups(), atStart.groups));
    await this.apiAs('admin').request('DELETE', DEFAULT_ACCOUNT);
    await this.startControllers();
    this.audit.reset();
  }

  /** Drops etcd's history, as the API server does every five minutes. The tokens of unfinished lists then expire. */
  async compact(): Promise<void> {
    const list = await this.apiAs('admin').request<{ metadata: { resourceVersion: string } }>(
      'GET',
      '/api/v1/namespaces',
    );
    const body = JSON.stringify({ revision: list.metadata.resourceVersion });
    const response = await fetch(`${this.etcdUrl}/v3/kv/compaction`, { method: 'POST', body });
    if (!response.ok) throw new Error(`etcd refused the compaction: ${await response.text()}`);
  }

  async stop(): Promise<void> {
    for (const client of this.clients.values()) client.close();
    await this.workspace.remove();
  }

  private async startApiServer(): Promise<void> {
    this.apiServer = this.workspace.run(this.programs.apiServer, this.apiServerFlags, this.goSettings);
    // The server writes the key after the certificate, so the certificate is complete once the key exists.
    await this.until('a serving certificate', async () => existsSync(this.workspace.path('certs/apiserver.key')));
    await this.until('the API server', () => this.answers('/readyz'));
  }

  private async bindAdmins(): Promise<void> {
    await this.apiAs('admin').create('clusterrolebindings', {
      metadata: { name: 'sandbox-admins' },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: BOUND_ADMINS.map((name) => ({ kind: 'User', name })),
    });
  }

  private async startControllers(): Promise<void> {
    const { workspace, programs } = this;
    const managerFlags = controllerManagerFlags(workspace, this.kubeconfig('controller-manager'));
    this.controllers = [
      workspace.run(programs.controllerManager, managerFlags, GO_SETTINGS.frugal),
      workspace.run(programs.scheduler, schedulerFlags(workspace, this.kubeconfig('scheduler')), GO_SETTINGS.frugal),
    ];
    await this.until('the controller manager', () => this.answers(DEFAULT_ACCOUNT));
  }

  private async apiGroups(): Promise<string[]> {
    const { groups } = await this.apiAs('admin').request<{ groups: { name: string }[] }>('GET', '/apis');
    return groups.map(({ name }) => name).sort();
  }

  private async answers(path: string): Promise<boolean> {
    const answer = await this.apiAs('admin')
      .send('GET', path)
      .catch(() => undefined);
    return answer?.status === 200;
  }

  private async until(what: string, isReady: () => Promise<boolean>): Promise<void> {
    const check = (): Promise<boolean> => {
      this.workspace.assertRunning();
      return isReady();
    };
    await waitFor(check, { what, timeoutMs: START_TIMEOUT_MS });
  }
}
