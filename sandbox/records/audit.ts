import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import type { Api } from '../api/client.js';
import { CONTROL_PLANE_USERS, SIMULATOR_USERS } from '../control-plane/users.js';
import { waitFor } from '../wait.js';

export interface AuditEntry {
  readonly user: string;
  /** get, list, watch, create, update, patch, delete or deletecollection. An eviction is a create of pods/eviction. */
  readonly verb: string;
  readonly isWrite: boolean;
  readonly isDryRun: boolean;
  readonly uri: string;
  readonly resource?: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
  /** The request's body, for writes that come from neither a simulator nor the control plane. */
  readonly body?: unknown;
  readonly code: number;
  /** Milliseconds since 1970, with a fraction. A watch is complete once it is open. */
  readonly receivedAt: number;
  readonly completedAt: number;
}

interface AuditEvent {
  stage: string;
  verb: string;
  requestURI: string;
  user: { username?: string };
  impersonatedUser?: { username?: string };
  objectRef?: { resource?: string; subresource?: string; namespace?: string; name?: string };
  requestObject?: unknown;
  responseStatus?: { code?: number };
  requestReceivedTimestamp: string;
  stageTimestamp: string;
}

const WRITES = ['create', 'update', 'patch', 'delete', 'deletecollection'];
const MARKER_PATH = '/livez/ping';

/** When `lean`, only the requests of clients under test are logged, without bodies. */
export function auditPolicy(lean: boolean): object {
  const own = ['admin', 'system:apiserver', ...CONTROL_PLANE_USERS, ...SIMULATOR_USERS];
  const detail = [
    { level: 'Metadata', users: SIMULATOR_USERS, verbs: WRITES },
    { level: 'Metadata', users: CONTROL_PLANE_USERS, verbs: ['delete'], resources: [{ resources: ['pods'] }] },
    { level: 'Request', users: ['admin'], verbs: WRITES },
    { level: 'None', users: own },
    { level: 'Request', verbs: WRITES },
  ];
  return {
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    omitStages: ['RequestReceived'],
    rules: [
      { level: 'Metadata', users: ['admin'], nonResourceURLs: [MARKER_PATH] },
      ...(lean ? [{ level: 'None', users: own }] : detail),
      { level: 'Metadata' },
    ],
  };
}

export class AuditLog {
  private entries: AuditEntry[] = [];
  private readonly markersSeen = new Set<string>();
  private reading = Promise.resolve();
  private offset = 0;
  private unfinished = Buffer.alloc(0);
  private since = 0;

  constructor(
    private readonly file: string,
    private readonly admin: Api,
  ) {}

  /** The requests since the last reset, in the order of their arrival. */
  async read(): Promise<AuditEntry[]> {
    // A request is logged just after its answer, so send one more and read up to it.
    const marker = `${MARKER_PATH}?marker=${randomUUID()}`;
    await this.admin.send('GET', marker);
    const reachedMarker = async (): Promise<boolean> => {
      this.reading = this.reading.then(() => this.readNewLines());
      await this.reading;
      return this.markersSeen.delete(marker);
    };
    await waitFor(reachedMarker, { what: 'the audit log' });
    return this.entries.toSorted((a, b) => a.receivedAt - b.receivedAt);
  }

  reset(): void {
    this.entries = [];
    this.since = Date.now();
  }

  private async readNewLines(): Promise<void> {
    for await (const chunk of createReadStream(this.file, { start: this.offset })) {
      this.offset += chunk.length;
      const bytes = Buffer.concat([this.unfinished, chunk]);
      const end = bytes.lastIndexOf('\n') + 1;
      this.unfinished = bytes.subarray(end);
      for (const line of bytes.toString('utf8', 0, end).split('\n')) if (line) this.record(JSON.parse(line));
    }
  }

  private record(event: AuditEvent): void {
    if (event.requestURI.startsWith(`${MARKER_PATH}?marker=`)) {
      this.markersSeen.add(event.requestURI);
      return;
    }
    const entry = toEntry(event);
    const isEndOfWatch = event.verb === 'watch' && event.stage === 'ResponseComplete';
    if (!isEndOfWatch && entry.receivedAt >= this.since) this.entries.push(entry);
  }
}

function toEntry(event: AuditEvent): AuditEntry {
  const { resource, subresource, namespace, name } = event.objectRef ?? {};
  const body = event.requestObject as { dryRun?: string[]; deleteOptions?: { dryRun?: string[] } } | undefined;
  return {
    user: (event.impersonatedUser ?? event.user).username ?? '',
    verb: event.verb,
    isWrite: WRITES.includes(event.verb),
    isDryRun: /[?&]dryRun=/.test(event.requestURI) || Boolean((body?.deleteOptions ?? body)?.dryRun?.length),
    uri: event.requestURI,
    resource,
    subresource,
    namespace,
    name,
    body,
    code: event.responseStatus?.code ?? 0,
    receivedAt: preciseTime(event.requestReceivedTimestamp),
    completedAt: preciseTime(event.stageTimestamp),
  };
}

/** `Date.parse` drops the microseconds, which order requests that arrive together. */
function preciseTime(text: string): number {
  return Date.parse(text) + Number(/\.\d{3}(\d{3})/.exec(text)?.[1] ?? 0) / 1000;
}
