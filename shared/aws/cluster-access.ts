import { Agent } from 'node:https';
import type { Access } from '../config/access.js';
import type { Connection } from '../kubernetes/transport.js';
import { secretName } from '../names.js';
import { MINUTE } from '../time.js';
import type { Credentials } from './secrets.js';

const EKS_TOKEN_REUSE = 10 * MINUTE;
/** A rotated token is picked up after this long, or at the first 401. */
const SECRET_REUSE = 60 * MINUTE;

export function connectionFor({ server, token, ca }: Credentials, lifetime: number): Connection {
  // Said outright, so that NODE_TLS_REJECT_UNAUTHORIZED cannot turn it off.
  const agent = new Agent({ ca, keepAlive: true, rejectUnauthorized: true });
  return { server, agent, headers: { authorization: `Bearer ${token}` }, expiresAt: Date.now() + lifetime };
}

/** A function's way into its cluster. */
export async function connectByAccess(
  access: Access,
  clusterName: string,
  env: NodeJS.ProcessEnv,
): Promise<Connection> {
  if (!access.eks) {
    const { Secrets } = await import('./secrets.js');
    return connectionFor(await new Secrets().read(access.secretName ?? secretName(clusterName)), SECRET_REUSE);
  }
  const { eksToken } = await import('./eks-token.js');
  const credentials = {
    accessKeyId: env.AWS_ACCESS_KEY_ID ?? '',
    secretAccessKey: env.AWS_SECRET_ACCESS_KEY ?? '',
    sessionToken: env.AWS_SESSION_TOKEN || undefined,
  };
  const token = await eksToken(clusterName, { region: env.AWS_REGION ?? '', credentials });
  const ca = Buffer.from(access.eks.certificateAuthority, 'base64').toString();
  return connectionFor({ server: access.eks.endpoint, token, ca }, EKS_TOKEN_REUSE);
}
