import { readFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import type { Api } from '../api/client.js';
import type { Listening } from '../aws/listen.js';
import { listenOnLoopback } from '../aws/listen.js';
import type { ControlPlane } from '../control-plane/index.js';
import { waitFor } from '../wait.js';

/** What the API server asks a webhook about. */
export interface Admission {
  readonly uid: string;
  readonly name: string;
  readonly namespace?: string;
  readonly dryRun?: boolean;
  readonly userInfo: { readonly username: string };
  readonly object?: Record<string, unknown>;
  readonly oldObject?: Record<string, unknown>;
}

export type Verdict =
  | 'allow'
  | 'hang'
  | { readonly code: number; readonly message: string; readonly reason?: string; readonly details?: object }
  | { readonly patch: readonly object[] };

export interface Webhook {
  /** The API server requires a name with three parts, as in `vm.kubevirt.io`. */
  readonly name: string;
  readonly on: keyof typeof TARGETS;
  readonly isMutating?: boolean;
  /** @default 10, and 30 at most */
  readonly timeoutSeconds?: number;
  /** Decides on a request. The API server waits for it, so a slow one simulates a webhook that hangs. */
  judge(request: Admission): Verdict | Promise<Verdict>;
}

const TARGETS = {
  evictions: { apiGroups: [''], resources: ['pods/eviction'], operations: ['CREATE'] },
  bindings: { apiGroups: [''], resources: ['pods/binding'], operations: ['CREATE'] },
  'pod deletions': { apiGroups: [''], resources: ['pods'], operations: ['DELETE'] },
  'pod updates': { apiGroups: [''], resources: ['pods'], operations: ['UPDATE'] },
  'node updates': { apiGroups: [''], resources: ['nodes'], operations: ['UPDATE'] },
  'node statuses': { apiGroups: [''], resources: ['nodes/status'], operations: ['UPDATE'] },
  'ConfigMap updates': { apiGroups: [''], resources: ['configmaps'], operations: ['UPDATE'] },
  'budget statuses': { apiGroups: ['policy'], resources: ['poddisruptionbudgets/status'], operations: ['UPDATE'] },
  'machine updates': { apiGroups: ['machine.openshift.io'], resources: ['machines'], operations: ['UPDATE'] },
};

const PROBE = { apiGroups: [''], resources: ['configmaps'], operations: ['CREATE'] };

/** Real admission webhooks on loopback, which the real API server calls. Each has `failurePolicy: Fail`. */
export class Webhooks {
  private readonly judges = new Map<string, Webhook['judge']>();
  private listening: Promise<Listening> | undefined;
  private count = 0;

  constructor(
    private readonly api: Api,
    private readonly plane: ControlPlane,
  ) {}

  /** Resolves once the API server calls it. It lasts until the sandbox is reset. */
  async add({ name, on, isMutating, timeoutSeconds = 10, judge }: Webhook): Promise<void> {
    const id = `webhook-${++this.count}`;
    const { port } = await this.listen();
    const entry = (entryName: string, path: string, rule: object, more: object = {}): object => ({
      name: entryName,
      clientConfig: { url: `https://127.0.0.1:${port}/${path}`, caBundle: btoa(this.plane.ca) },
      rules: [{ apiVersions: ['*'], ...rule }],
      admissionReviewVersions: ['v1'],
      sideEffects: 'NoneOnDryRun',
      timeoutSeconds,
      ...more,
    });
    this.judges.set(`/${id}`, judge);
    // A second webhook in the same configuration refuses a dry run, which shows when the server has loaded both.
    this.judges.set(`/${id}-probe`, () => ({ code: 418, message: 'loaded' }));
    const labels = { probe: id };
    await this.api.create(isMutating ? 'mutatingwebhookconfigurations' : 'validatingwebhookconfigurations', {
      metadata: { name: id },
      webhooks: [
        entry(name, id, TARGETS[on]),
        entry(`probe.${name}`, `${id}-probe`, PROBE, { objectSelector: { matchLabels: labels } }),
      ],
    });
    const probe = (): Promise<{ status: number }> =>
      this.api.send('POST', '/api/v1/namespaces/default/configmaps?dryRun=All', { metadata: { name: id, labels } });
    await waitFor(async () => (await probe()).status === 418, { what: `the webhook ${name}` });
  }

  /** Forgets every webhook. The API server may still call one for a moment, and such a call is allowed. */
  reset(): void {
    this.judges.clear();
  }

  async stop(): Promise<void> {
    await (await this.listening)?.stop();
  }

  /** The API server's own certificate is good for loopback, so it serves here too. */
  private listen(): Promise<Listening> {
    const key = readFileSync(this.plane.workspace.path('certs/apiserver.key'));
    this.listening ??= listenOnLoopback(
      createServer({ cert: this.plane.ca, key }, (request, response) => {
        this.serve(request, response).catch(() => response.destroy());
      }),
    );
    return this.listening;
  }

  private async serve(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const { request } = (await json(incoming)) as { request: Admission };
    const verdict = (await this.judges.get(incoming.url?.split('?')[0] ?? '')?.(request)) ?? 'allow';
    if (verdict === 'hang') return;
    const response = { uid: request.uid, ...responseFor(verdict) };
    outgoing.setHeader('content-type', 'application/json');
    outgoing.end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response }));
  }
}

function responseFor(verdict: Exclude<Verdict, 'hang'>): object {
  if (verdict === 'allow') return { allowed: true };
  if (!('patch' in verdict)) return { allowed: false, status: verdict };
  return { allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify(verdict.patch)) };
}
