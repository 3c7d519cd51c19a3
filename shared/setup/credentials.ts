import { connectionFor } from '../aws/cluster-access.js';
import { Failure, messageOf } from '../errors.js';
import { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import { Transport } from '../kubernetes/transport.js';
import type { WireSecret } from '../kubernetes/wire.js';
import { MINUTE } from '../time.js';
import { sleep } from '../wait.js';
import { TOKEN_SECRET } from './manifests.js';

/** Where the functions find the API server, and the CA that the administrator trusts for it. */
export interface Endpoint {
  readonly server: string;
  readonly ca?: string;
  /** The secret's KMS key and its region, where they are not the usual ones. */
  readonly keyArn?: string;
  readonly region?: string;
}

const TOKEN_POLLS = 100;

/** Stores the credentials only after a request with them has worked, with TLS verified. */
export async function storeCredentials(
  kube: Kube,
  name: string,
  { server, ca: trusted, keyArn, region }: Endpoint,
): Promise<void> {
  const { token, ca: clusterCa } = await awaitToken(kube);
  let failure: unknown;
  for (const ca of [trusted, clusterCa]) {
    const transport = new Transport(async () => connectionFor({ server, token, ca }, MINUTE));
    failure = await new Kube(transport, kube.signal)
      .request({ method: 'GET', path: '/version' })
      .then(() => undefined)
      .catch((error: unknown) => error);
    await transport.close();
    if (!failure)
      return new (await import('../aws/secrets.js')).Secrets({ region }).write({ name, keyArn }, { server, token, ca });
  }
  throw new Failure(`The account's credentials do not work, so they were not stored. ${messageOf(failure)}`);
}

async function awaitToken(kube: Kube): Promise<{ token: string; ca?: string }> {
  for (let poll = 0; poll < TOKEN_POLLS; poll++) {
    const data = (await kube.find<WireSecret>(pathOf('secrets', TOKEN_SECRET)))?.data;
    if (data?.token) return { token: atob(data.token), ca: data['ca.crt'] && atob(data['ca.crt']) };
    await sleep(200, kube.signal);
  }
  throw new Failure(
    `The controller manager has put no token in the Secret ${TOKEN_SECRET.namespace}/${TOKEN_SECRET.name}.`,
  );
}
