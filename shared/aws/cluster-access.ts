import { Agent } from 'node:https';
import type { Access } from '../config/access.js';
import type { Connection } from '../kubernetes/transport.js';
import { secretName } from '../names.js';
import { withoutStaleConnections } from '../stale-connections.js';
import { MINUTE, SECOND } from '../time.js';
import type { EksAddress } from './eks.js';
import type { Credentials } from './secrets.js';

const EKS_TOKEN_REUSE = 10 * MINUTE;
/**
 * If a CA fails this soon after EKS has given it, it is wrong and not merely rotated, so the failure is not retried.
 */
const JUST_ASKED = 2 * SECOND;
/** A rotated token is picked up after this long, or at the first 401. */
const SECRET_REUSE = 60 * MINUTE;

export function connectionFor({ server, token, ca }: Credentials, lifetime: number): Connection {
  // `rejectUnauthorized` is set explicitly, so that NODE_TLS_REJECT_UNAUTHORIZED cannot turn the check off.
  const tls = { ca, rejectUnauthorized: true };
  const agent = withoutStaleConnections(new Agent({ keepAlive: true }));
  return { server, agent, tls, headers: { authorization: `Bearer ${token}` }, expiresAt: Date.now() + lifetime };
}

/** Connects a function to its cluster. It remembers the endpoint from EKS for as long as the function stays warm. */
export function connectorFor(access: Access, clusterName: string, env: NodeJS.ProcessEnv): () => Promise<Connection> {
  const { endpoint, certificateAuthority } = access.eks ?? {};
  let address: EksAddress | undefined =
    endpoint && certificateAuthority ? { endpoint, certificateAuthority } : undefined;
  let isInDoubt = false;
  return async () => {
    if (!access.eks) {
      const { Secrets } = await import('./secrets.js');
      return connectionFor(await new Secrets().read(access.secretName ?? secretName(clusterName)), SECRET_REUSE);
    }
    const known = address;
    const isAsked = !known || isInDoubt;
    const ask = async (): Promise<EksAddress> => (await import('./eks.js')).describeCluster(clusterName);
    // A private subnet may have no route to EKS's own API. Then keep the known address, whose TLS failure is the more
    // useful error.
    const latest: EksAddress =
      known && !isInDoubt ? known : await ask().catch((error: unknown) => known ?? Promise.reject(error));
    address = latest;
    isInDoubt = false;
    const connection = await connectToEks(latest, clusterName, env);
    const madeAt = Date.now();
    return {
      ...connection,
      distrust() {
        isInDoubt = true;
        return !isAsked || Date.now() > madeAt + JUST_ASKED;
      },
    };
  };
}

async function connectToEks(address: EksAddress, clusterName: string, env: NodeJS.ProcessEnv): Promise<Connection> {
  const { eksToken } = await import('./eks-token.js');
  const credentials = {
    accessKeyId: env.AWS_ACCESS_KEY_ID ?? '',
    secretAccessKey: env.AWS_SECRET_ACCESS_KEY ?? '',
    sessionToken: env.AWS_SESSION_TOKEN || undefined,
  };
  const token = await eksToken(clusterName, { region: env.AWS_REGION ?? '', credentials });
  const ca = Buffer.from(address.certificateAuthority, 'base64').toString();
  return connectionFor({ server: address.endpoint, token, ca }, EKS_TOKEN_REUSE);
}
