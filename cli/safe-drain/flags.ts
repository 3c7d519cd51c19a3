import { parseArgs } from 'node:util';
import { DURATION_FORMAT, parseDuration } from '../../shared/config/duration.js';
import { parseSelector } from '../../shared/config/selector.js';
import { BadInput } from '../../shared/errors.js';
import type { KubeconfigChoice } from '../../shared/kubernetes/kubeconfig/load.js';
import { quoted } from '../../shared/printable.js';
import type { SafeDrainRequest } from '../../shared/safe-drain/request.js';

type KubectlFlag = readonly [type: 'boolean' | 'string', help: string, short?: string];

const OWN_FLAGS = {
  selector: ['string', 'Drain the nodes that have these labels.', 'l'],
  'dry-run': ['boolean', 'Change nothing. The value is client, server or none.'],
  force: ['boolean', 'Allow pods that have no controller. Budgets still hold.'],
  'ignore-daemonsets': ['boolean', 'Leave DaemonSet pods where they are, without an error.'],
  'delete-emptydir-data': ['boolean', 'Allow pods whose emptyDir data will be lost.'],
  'disable-eviction': ['boolean', 'Delete pods instead of evicting them, which overrides budgets.'],
  'grace-period': [
    'string',
    "Give each pod this many seconds to stop, and at least 1. If negative, use the pod's own.",
  ],
  timeout: ['string', 'Wait this long for each node, such as 90s. With 0 there is no limit.'],
  'pod-selector': ['string', 'Move only the pods that have these labels.'],
  'skip-wait-for-delete-timeout': [
    'string',
    'Do not wait for pods that are this many seconds past their grace period.',
  ],
  'chunk-size': ['string', 'List this many objects at a time. With 0, list all at once.'],
  surge: ['boolean', 'Start the replacement first where an eviction would take a Deployment down.'],
  help: ['boolean', 'Print this help.', 'h'],
} as const satisfies Record<string, KubectlFlag>;

/** kubectl hands its global flags to a plugin unread. Those from `namespace` on have no effect on a drain. */
const GLOBAL_FLAGS = {
  kubeconfig: ['string', ''],
  context: ['string', ''],
  cluster: ['string', ''],
  user: ['string', ''],
  server: ['string', '', 's'],
  token: ['string', ''],
  username: ['string', ''],
  password: ['string', ''],
  as: ['string', ''],
  'as-group': ['string', ''],
  'as-uid': ['string', ''],
  'certificate-authority': ['string', ''],
  'client-certificate': ['string', ''],
  'client-key': ['string', ''],
  'insecure-skip-tls-verify': ['boolean', ''],
  'tls-server-name': ['string', ''],
  'request-timeout': ['string', ''],
  'delete-local-data': ['boolean', ''],
  namespace: ['string', '', 'n'],
  v: ['string', '', 'v'],
  vmodule: ['string', ''],
  loglevel: ['string', ''],
  kuberc: ['string', ''],
  'cache-dir': ['string', ''],
  'log-flush-frequency': ['string', ''],
  'disable-compression': ['boolean', ''],
  'match-server-version': ['boolean', ''],
} as const satisfies Record<string, KubectlFlag>;

const FLAGS: Record<string, KubectlFlag> = { ...OWN_FLAGS, ...GLOBAL_FLAGS };
type Name = keyof typeof OWN_FLAGS | keyof typeof GLOBAL_FLAGS;

export const HELP = [
  "Drains nodes as kubectl drain does, but in drainward's safe order.",
  '',
  'Usage: kubectl safe-drain NODE... [options]',
  '',
  ...Object.entries<KubectlFlag>(OWN_FLAGS).map(
    ([name, [type, help, short]]) =>
      `  ${`${short ? `-${short}, ` : ''}--${name}${type === 'string' ? '=' : ''}`.padEnd(33)}${help}`,
  ),
  '',
  "kubectl's options for reaching a cluster, such as --context and --as, work too.",
  'The manual explains the differences in docs/commands.md. To find it, run drainward --help.',
].join('\n');

/**
 * Reads flags by kubectl's rules: a boolean flag takes a value only after `=`, a repeated flag's last value counts, and
 * `_` in a flag's name is `-`.
 */
class Given {
  readonly positionals: string[] = [];
  private readonly values = new Map<string, string[]>();

  constructor(args: string[]) {
    const options = Object.fromEntries(
      Object.entries(FLAGS).map(([name, [type, , short]]) => [name, short ? { type, short } : { type }]),
    );
    const dashed = args.map((arg) => arg.replace(/^--[\w-]+/, (name) => name.replaceAll('_', '-')));
    for (const token of parseArgs({ args: dashed, options, strict: false, tokens: true }).tokens) {
      if (token.kind === 'positional') this.positionals.push(token.value);
      if (token.kind !== 'option') continue;
      const { name, rawName, value, inlineValue } = token;
      if (!Object.hasOwn(FLAGS, name)) throw new BadInput(`unknown flag: ${rawName}`);
      if (value === undefined && FLAGS[name]?.[0] === 'string')
        throw new BadInput(`flag needs an argument: ${rawName}`);
      const text = inlineValue && !rawName.startsWith('--') ? value.replace(/^=/, '') : value;
      this.values.set(name, [...this.all(name as Name), text ?? 'true']);
    }
  }

  all(name: Name): string[] {
    return this.values.get(name) ?? [];
  }

  text(name: Name): string | undefined {
    return this.all(name).at(-1) || undefined;
  }

  isOn(name: Name): boolean {
    return (
      this.read(name, 'true or false', (text) => TRUE.test(text) || (FALSE.test(text) ? false : undefined)) ?? false
    );
  }

  number(name: Name): number | undefined {
    return this.read(name, 'a whole number', (text) => (/^[+-]?\d{1,9}$/.test(text) ? Number(text) : undefined));
  }

  read<T>(name: Name, expected: string, parse: (text: string) => T | undefined): T | undefined {
    const text = this.all(name).at(-1);
    const value = text === undefined ? undefined : parse(text);
    if (text !== undefined && value === undefined)
      throw new BadInput(`invalid argument ${quoted(text)} for "--${name}" flag: it must be ${expected}`);
    return value;
  }
}

const TRUE = /^(1|t|T|true|True|TRUE)$/;
const FALSE = /^(0|f|F|false|False|FALSE)$/;

export interface CommandLine {
  readonly request: SafeDrainRequest;
  readonly choice: KubeconfigChoice;
  readonly pageSize?: number;
  readonly requestTimeout?: number;
}

/** Returns undefined if the user asked for help. */
export function parseFlags(args: string[]): CommandLine | undefined {
  const given = new Given(args);
  if (given.isOn('help')) return undefined;
  const seconds = (text: string): number | undefined => parseDuration(/^\d+$/.test(text) ? `${text}s` : text);
  return {
    request: requestOf(given),
    choice: choiceOf(given),
    pageSize: Math.max(0, given.number('chunk-size') ?? 500),
    requestTimeout: given.read('request-timeout', DURATION_FORMAT, seconds) || undefined,
  };
}

function requestOf(given: Given): SafeDrainRequest {
  const names = given.positionals.map((target) => target.replace(/^(?:nodes?|no)\//i, ''));
  const selector = given.text('selector');
  if (names.length === 0 && selector === undefined) throw new BadInput('USAGE: safe-drain NODE [flags]');
  if (names.length > 0 && selector !== undefined)
    throw new BadInput('cannot specify both a node name and a --selector option');
  const other = names.find((name) => name.includes('/') || /^\.{0,2}$/.test(name));
  if (other !== undefined) throw new BadInput(`expected the name of a node, got ${quoted(other)}`);
  if (selector !== undefined) parseSelector(selector);

  const podSelector = given.text('pod-selector');
  const grace = given.number('grace-period') ?? -1;
  const dryRun = given.read('dry-run', 'none, client or server', (written) => {
    const text = written.toLowerCase();
    if (text === 'server' || text === 'client') return text;
    return TRUE.test(text) ? 'client' : text === 'none' || FALSE.test(text) ? 'none' : undefined;
  });
  return {
    names,
    selector,
    ignoresDaemonSets: given.isOn('ignore-daemonsets'),
    surge: given.isOn('surge'),
    wantsNoGrace: grace === 0,
    dryRun: dryRun === 'none' ? undefined : dryRun,
    timeout: given.read('timeout', DURATION_FORMAT, (text) => (text === '0' ? 0 : parseDuration(text))) || undefined,
    terms: {
      podSelector: podSelector === undefined ? undefined : parseSelector(podSelector),
      // Never send a grace of 0, which would remove a pod before its kubelet confirms that it has stopped.
      graceSeconds: grace < 0 ? undefined : Math.max(1, grace),
      skipsAfterSeconds: Math.max(0, given.number('skip-wait-for-delete-timeout') ?? 0) || undefined,
      allowsBarePods: given.isOn('force') || undefined,
      allowsEmptyDirs: given.isOn('delete-emptydir-data') || given.isOn('delete-local-data') || undefined,
      deletes: given.isOn('disable-eviction') || undefined,
    },
  };
}

function choiceOf(given: Given): KubeconfigChoice {
  /** Makes a flag override the kubeconfig, and clears the fields that would conflict with it. */
  const field = (name: Name, ...replaces: string[]): object => {
    const value = given.text(name);
    return value ? { ...Object.fromEntries(replaces.map((key) => [key, undefined])), [name]: value } : {};
  };
  const groups = given.all('as-group');
  return {
    kubeconfig: given.text('kubeconfig'),
    context: given.text('context'),
    overrides: {
      clusterName: given.text('cluster'),
      userName: given.text('user'),
      cluster: {
        ...field('server', 'tls-server-name'),
        ...field('tls-server-name'),
        ...field('certificate-authority', 'certificate-authority-data', 'insecure-skip-tls-verify'),
        ...(given.isOn('insecure-skip-tls-verify') && { 'insecure-skip-tls-verify': true }),
      },
      user: {
        ...field('token', 'tokenFile'),
        ...field('username'),
        ...field('password'),
        ...field('client-certificate', 'client-certificate-data'),
        ...field('client-key', 'client-key-data'),
        ...field('as'),
        ...field('as-uid'),
        ...(groups.length > 0 && { 'as-groups': groups }),
      },
    },
  };
}
