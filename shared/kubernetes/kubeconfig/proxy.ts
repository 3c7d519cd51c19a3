import http from 'node:http';
import https from 'node:https';
import { BlockList, isIP } from 'node:net';
import { BadInput } from '../../errors.js';

/** The proxy that kubectl would use. The libraries for this know neither its address ranges nor its rule for subdomains. */
export function proxyFromEnvironment(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const setting = (name: string): string | undefined => env[name] || env[name.toLowerCase()] || undefined;
  const proxy = setting(server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  const host = server.hostname.replace(/^\[|\]$/g, '');
  const port = server.port || (server.protocol === 'https:' ? '443' : '80');
  const exceptions = ['127.0.0.0/8', '::1', ...(setting('NO_PROXY') ?? '').toLowerCase().split(',')];
  const isDirect = host === 'localhost' || exceptions.some((exception) => covers(exception.trim(), host, port));
  if (!proxy || isDirect) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

function covers(exception: string, host: string, port: string): boolean {
  if (exception === '*') return true;
  const [, name = exception, onlyPort = port] =
    /^\[(.*)\]:(\d+)$/.exec(exception) ?? /^([^:]*):(\d+)$/.exec(exception) ?? [];
  if (onlyPort !== port || name === '') return false;
  if (isIP(host)) return isInRange(host, name);
  return /^\*?\./.test(name) ? host.endsWith(name.replace(/^\*/, '')) : host === name || host.endsWith(`.${name}`);
}

function isInRange(address: string, range: string): boolean {
  const [start = '', prefix] = range.split('/');
  const [family, longest] = isIP(address) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const bits = prefix === undefined ? longest : Number(/^\d+$/.exec(prefix)?.[0]);
  if (isIP(start) !== isIP(address) || !(bits <= longest)) return false;
  const list = new BlockList();
  list.addSubnet(start, bits, family);
  return list.check(address, family);
}

export async function agentFor(server: URL, proxy: string | undefined): Promise<http.Agent> {
  const isSecure = server.protocol === 'https:';
  const options = { keepAlive: true };
  if (!proxy) return isSecure ? new https.Agent(options) : new http.Agent(options);
  // The address may hold a password, so the error does not quote it.
  if (!URL.canParse(proxy) || !/^(https?|socks\w*):/.test(proxy))
    throw new BadInput('The address of the proxy must be an http, https or socks5 URL.');
  if (proxy.startsWith('socks')) {
    const { SocksProxyAgent } = (await import('socks-proxy-agent')).default;
    // kubectl lets the proxy look the name up, which is how a private API server is reached through `ssh -D`.
    return new SocksProxyAgent(proxy.replace(/^socks5:/, 'socks5h:'), options);
  }
  const { HttpProxyAgent, HttpsProxyAgent } = await import('hpagent');
  return new (isSecure ? HttpsProxyAgent : HttpProxyAgent)({ ...options, proxy });
}
