import { mkdirSync } from 'node:fs';
import { createServer, type ServerHttp2Session, type ServerHttp2Stream } from 'node:http2';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { DRIVER } from '../simulators/volume-names.js';

const STAGE_UNSTAGE_VOLUME = Buffer.from([0x08, 1]);
const UNIMPLEMENTED = '12';

export interface PluginOptions {
  readonly node: string;
  /** The kubelet's folder, as this process sees it. */
  readonly folder: string;
  readonly unstage: (volume: string) => Promise<void>;
}

/** A CSI node plugin that mounts nothing. It serves until the returned function is called. */
export function serveCsi({ node, folder, unstage }: PluginOptions): () => void {
  const calls: Record<string, (request: Buffer) => Promise<unknown> | Buffer[]> = {
    // With no endpoint in this answer, the kubelet sends its CSI calls to the same socket.
    GetInfo: () => [field(1, 'CSIPlugin'), field(2, DRIVER), field(4, '1.0.0')],
    NotifyRegistrationStatus: () => [],
    NodeGetInfo: () => [field(1, node)],
    NodeGetCapabilities: () => [field(1, field(1, STAGE_UNSTAGE_VOLUME))],
    NodeStageVolume: () => [],
    NodePublishVolume: () => [],
    NodeUnpublishVolume: () => [],
    // The volume's id is the first field.
    NodeUnstageVolume: (request) => unstage(request.toString('utf8', 2, 2 + request.readUInt8(1))),
  };

  async function answer(stream: ServerHttp2Stream, name: string): Promise<void> {
    const head = { ':status': 200, 'content-type': 'application/grpc' };
    const call = calls[name];
    if (!call) return stream.respond({ ...head, 'grpc-status': UNIMPLEMENTED }, { endStream: true });
    const fields = await call((await buffer(stream)).subarray(5));
    const message = Buffer.concat(Array.isArray(fields) ? fields : []);
    stream.respond(head, { waitForTrailers: true });
    stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' }));
    stream.end(Buffer.concat([Buffer.from([0, 0, 0, 0, message.length]), message]));
  }

  const socket = join(folder, 'plugins_registry/csi.sock');
  const sessions = new Set<ServerHttp2Session>();
  mkdirSync(join(socket, '..'), { recursive: true });
  const server = createServer()
    .on('session', (session) => sessions.add(session))
    .on('stream', (stream, headers) => {
      // A kubelet that is killed leaves its calls unfinished.
      stream.on('error', () => {});
      answer(stream, headers[':path']?.split('/').at(-1) ?? '').catch(() => stream.destroy());
    })
    .listen(socket);
  return () => {
    server.close();
    for (const session of sessions) session.destroy();
  };
}

/** A field of a protocol buffer. Every message here is under 128 bytes, so a length takes one byte. */
function field(number: number, value: string | Buffer): Buffer {
  return Buffer.concat([Buffer.from([(number << 3) | 2, Buffer.byteLength(value)]), Buffer.from(value)]);
}
