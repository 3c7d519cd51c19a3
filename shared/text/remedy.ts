import type { Reach } from '../config/schema.js';
import { shellWord } from '../printable.js';

export type Command = readonly [program: 'drainward' | 'kubectl' | 'oc', ...words: string[]];

/** A sentence that leads to a command. A `fix` clears the blocker, and so does an `override`, at a cost. */
export interface Step {
  readonly role: 'fix' | 'override' | 'look';
  readonly lead: string;
  readonly command: Command;
  readonly needsKubeconfig?: boolean;
}

export type Remedy = readonly (string | Step)[];

/** What follows an object's name in a blocker, and then the remedy. */
export type Words = readonly [reason: string, ...remedy: Remedy];

export const fix = (lead: string, ...command: Command): Step => ({ role: 'fix', lead, command });
export const look = (lead: string, ...command: Command): Step => ({ role: 'look', lead, command });
export const override = (lead: string, ...command: Command): Step => ({ role: 'override', lead, command });

/** For one of drainward's commands that does not take `--remote`, or would not help with it. */
export const fixLocally = (lead: string, ...words: string[]): Step => ({
  ...fix(lead, 'drainward', ...words),
  needsKubeconfig: true,
});

/** The command as its reader can paste it, or undefined if that reader has no way to run it. */
function pasteable({ command, needsKubeconfig }: Step, { drainward, kubectl }: Reach): string | undefined {
  const isOurs = command[0] === 'drainward';
  if (!kubectl && (!isOurs || needsKubeconfig)) return undefined;
  return [...command, ...(isOurs ? drainward : (kubectl ?? []))].map(shellWord).join(' ');
}

/** `command` is the first one in `remedy`. A semicolon ends a command that is not last, so that nobody copies on. */
export function spelledOut(parts: Remedy, reach: Reach): { remedy: string; command?: string } {
  const said = parts.flatMap((part): { text: string; command?: string }[] => {
    if (typeof part === 'string') return [{ text: part }];
    const command = pasteable(part, reach);
    if (command) return [{ text: `${part.lead}: ${command}`, command }];
    return part.role === 'look'
      ? []
      : [{ text: `${part.lead}${part.lead.startsWith('To ') ? ', you need a kubeconfig' : ''}.` }];
  });
  return {
    remedy: said.map(({ text, command }, index) => (command && index < said.length - 1 ? `${text} ;` : text)).join(' '),
    command: said.find(({ command }) => command)?.command,
  };
}

/** Turns a name such as `pod/shop/web-1` into kubectl's arguments. */
export function kubectlArguments(object: string): string[] {
  const [noun = '', first = '', second] = object.split('/');
  // Where Cluster API's kinds are installed, kubectl takes a plain `machine` for one of those.
  const kind = noun === 'machine' ? 'machine.machine.openshift.io' : noun;
  return second === undefined ? [kind, first] : [kind, second, '-n', first];
}

export function mergePatch(object: string, patch: object): Command {
  return ['kubectl', 'patch', ...kubectlArguments(object), '--type=merge', '-p', JSON.stringify(patch)];
}
