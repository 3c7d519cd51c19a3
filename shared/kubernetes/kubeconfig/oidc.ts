import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import * as z from 'zod';
import { BadInput } from '../../errors.js';
import { jsonOrNothing } from '../../input/document.js';
import { quoted } from '../../printable.js';
import { SECOND } from '../../time.js';
import type { Proof } from './exec-plugin.js';
import { type KubeconfigChoice, loadKubeconfig, readPem } from './load.js';
import { agentFor, proxyFromEnvironment } from './proxy.js';
import { replaceTokens, type Tokens, whileLocked } from './rewrite.js';
import type { KubeUser, OidcLogin } from './schema.js';

/** As in kubectl, a token counts as expired this long before it is. */
const MARGIN = 10 * SECOND;
const ANSWER_WITHIN = 15 * SECOND;

const claimsSchema = z.object({ exp: z.number() });
const discoverySchema = z.object({ token_endpoint: z.url() });
const grantSchema = z.object({ id_token: z.string().min(1), refresh_token: z.string().nullish() });
const refusalSchema = z.object({ error: z.string(), error_description: z.string().nullish() });

/**
 * Uses the ID token of an `auth-provider`, and refreshes it if it has expired. The new tokens are written back, because
 * many issuers accept a refresh token only once.
 */
export async function proveByOidc(choice: KubeconfigChoice): Promise<Proof> {
  const { user, userFile = '' } = await loadKubeconfig(choice);
  const refreshOnce = async (): Promise<Proof> => {
    // Another process may have refreshed the token while this one waited for the lock.
    const login = loginOf((await loadKubeconfig(choice)).user);
    const good = proofIfGood(login);
    if (good) return good;
    const spent = login['refresh-token'];
    if (!spent) throw new Error('the id-token has expired, and there is no refresh-token. Log in again.');
    return proofOf((await replaceTokens(userFile, spent, () => refresh(login, spent))).idToken);
  };
  return proofIfGood(loginOf(user)) ?? whileLocked(userFile, refreshOnce);
}

function loginOf({ 'auth-provider': provider }: KubeUser): Partial<OidcLogin> {
  if (provider?.name === 'oidc') return provider.config ?? {};
  throw new BadInput(`The kubeconfig's auth-provider must be oidc (it is ${quoted(provider?.name)}).`);
}

function proofOf(idToken: string): Proof & { expiresAt: number } {
  const [, claims = ''] = idToken.split('.');
  const expiry = claimsSchema.safeParse(jsonOrNothing(Buffer.from(claims, 'base64url').toString())).data?.exp ?? 0;
  return { authorization: `Bearer ${idToken}`, expiresAt: expiry * SECOND - MARGIN };
}

function proofIfGood(login: Partial<OidcLogin>): Proof | undefined {
  const proof = proofOf(login['id-token'] ?? '');
  return Date.now() < proof.expiresAt ? proof : undefined;
}

async function refresh(login: Partial<OidcLogin>, refreshToken: string): Promise<Tokens> {
  const { 'idp-issuer-url': issuer, 'client-id': id, 'client-secret': secret } = login;
  if (!issuer || !URL.canParse(issuer) || !id)
    throw new BadInput("The kubeconfig's auth-provider needs a client-id, and a URL as its idp-issuer-url.");
  const ca = await readPem(login['idp-certificate-authority-data'], login['idp-certificate-authority']);
  const discovery = `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const { token_endpoint: endpoint } = await ask(discovery, discoverySchema, { ca });
  const form = { grant_type: 'refresh_token', refresh_token: refreshToken, ...(!secret && { client_id: id }) };
  const request = {
    ca,
    method: 'POST',
    headers: { 'content-type': 'application/x-www-form-urlencoded' },
    auth: secret && `${encodeURIComponent(id)}:${encodeURIComponent(secret)}`,
  };
  const grant = await ask(endpoint, grantSchema, request, new URLSearchParams(form).toString());
  return { idToken: grant.id_token, refreshToken: grant.refresh_token || refreshToken };
}

async function ask<T>(address: string, schema: z.ZodType<T>, options: https.RequestOptions, body?: string): Promise<T> {
  const url = new URL(address);
  const agent = await agentFor(url, proxyFromEnvironment(url, process.env));
  const signal = AbortSignal.timeout(ANSWER_WITHIN);
  const request = (url.protocol === 'http:' ? http : https).request(url, { ...options, agent, signal });
  // An error after the answer has begun ends the reading of its body, and is reported there.
  request.on('error', () => {});
  const [response] = (await once(request.end(body), 'response')) as [IncomingMessage];
  const answer = jsonOrNothing(await text(response));
  const { data } = schema.safeParse(answer);
  if (data) return data;
  // An answer may hold a token, so only the fields of a refusal are quoted.
  const refusal = refusalSchema.safeParse(answer).data;
  const said = refusal ? quoted(refusal.error_description ?? refusal.error) : 'nothing usable';
  throw new Error(`${address} answered with ${response.statusCode} and ${said}. Log in again.`);
}
