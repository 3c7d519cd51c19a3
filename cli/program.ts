import { Command } from 'commander';
import packageJson from '../package.json' with { type: 'json' };

export interface Options {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly config?: string;
  readonly cluster?: string;
  readonly json?: boolean;
  readonly timeout?: string;
  readonly remote?: boolean;
  readonly selector?: string;
  readonly maxUnavailable?: string;
  readonly exec?: string;
  readonly waitForReboot?: boolean;
  readonly startOver?: boolean;
  readonly force?: boolean;
  readonly surge?: boolean;
  readonly deadline?: string;
  readonly since?: string;
  readonly takeOver?: boolean;
  readonly yes?: boolean;
  readonly dryRun?: boolean;
  readonly storeCredentials?: boolean;
  readonly skipHookCheck?: boolean;
}

export interface Call {
  readonly command: string;
  readonly args: readonly string[];
  readonly options: Options;
}

type Flag = readonly [flags: string, description: string];

const SELECTOR: Flag = ['-l, --selector <selector>', 'pick the nodes by their labels, instead of naming them'];
const FORCE: Flag = ['--force', "override budgets and opt-outs, unlike kubectl's; every pod keeps its grace"];
const DEADLINE: Flag = ['--deadline <duration>', 'be done this long from now; budgets give way at the last moment'];
const SURGE: Flag = ['--surge', "start a lone pod's replacement first, and evict the pod once that is Ready"];
const REMOTE: Flag = ['--remote', 'ask the deployed function, which takes AWS access and no kubeconfig'];
const YES: Flag = ['-y, --yes', 'do not ask'];

const COMMANDS: readonly { usage: string; summary: string; flags: readonly Flag[]; example: string }[] = [
  {
    usage: 'plan [target...]',
    summary: 'show the order, the blockers, the outages and what would be lost; write nothing',
    flags: [SELECTOR, FORCE, SURGE, DEADLINE, REMOTE],
    example: 'plan worker-1 --deadline 10m',
  },
  {
    usage: 'check [target...]',
    summary: 'say whether every node could be drained now, and what is in the way; write nothing',
    flags: [SELECTOR, SURGE],
    example: 'check -l pool=general',
  },
  {
    usage: 'drain [target...]',
    summary: 'drain in safe order, and leave the node cordoned',
    flags: [SELECTOR, FORCE, SURGE, DEADLINE, REMOTE],
    example: 'drain worker-1 i-0123456789abcdef0 --timeout 5m',
  },
  {
    usage: 'roll [target...]',
    summary: 'drain nodes a few at a time, and go on only when their pods are Ready elsewhere',
    flags: [
      SELECTOR,
      ['--max-unavailable <count>', 'how many nodes at a time, or a share such as 10%; 1 by default'],
      [
        '--exec <command>',
        'run this in the shell for each drained node, and then put the node back; it gets DRAINWARD_NODE and DRAINWARD_INSTANCE_ID',
      ],
      ['--wait-for-reboot', 'after the command, wait until the node reports a new boot id'],
      ['--start-over', 'forget how far the same command has come before'],
      FORCE,
      SURGE,
    ],
    example: `roll -l pool=general --wait-for-reboot --exec 'aws ec2 reboot-instances --instance-ids "$DRAINWARD_INSTANCE_ID"'`,
  },
  {
    usage: 'finish <target>',
    summary: 'finish a deleting Machine now',
    flags: [
      FORCE,
      ['--take-over', 'terminate the instance without waiting for the machine controller'],
      ['--dry-run', 'show each rung, when it would come and what it would cost; write nothing'],
      REMOTE,
    ],
    example: 'finish machine/prod-x7k2p-worker-a --take-over',
  },
  {
    usage: 'fence <target>',
    summary: "stop a silent node's instance, and then free its pods and volumes",
    flags: [REMOTE],
    example: 'fence worker-1',
  },
  {
    usage: 'undo [target...]',
    summary: 'stop a remediation, and restore the node',
    flags: [SELECTOR, REMOTE],
    example: 'undo worker-1',
  },
  {
    usage: 'pause [target...]',
    summary: 'hold all work, in the cluster or on a node',
    flags: [SELECTOR, REMOTE],
    example: 'pause',
  },
  { usage: 'resume [target...]', summary: 'release the brake', flags: [SELECTOR, REMOTE], example: 'resume worker-1' },
  {
    usage: 'handle <file>',
    summary: 'run one EventBridge event to its end; - is standard input',
    flags: [],
    example: 'handle event.json',
  },
  {
    usage: 'sweep',
    summary: 'keep the guards, and run what is stuck, lost or unfinished',
    flags: [],
    example: 'sweep --timeout 2m',
  },
  {
    usage: 'status [target...]',
    summary: 'show remediations, their blockers and stuck Machines',
    flags: [SELECTOR, REMOTE],
    example: 'status --json',
  },
  {
    usage: 'history [target]',
    summary: 'show what past remediations did and what they cost, also for nodes that are gone',
    flags: [['--since <duration>', 'only those of this last stretch of time, such as 7d'], REMOTE],
    example: 'history --since 12h',
  },
  {
    usage: 'doctor',
    summary: 'check access, hooks and guards, with a remedy for each failure',
    flags: [REMOTE],
    example: 'doctor --cluster prod-x7k2p',
  },
  {
    usage: 'install',
    summary: 'add the in-cluster part: account, RBAC, admission policy and MCO affinity',
    flags: [
      ['--store-credentials', "put the account's token in Secrets Manager, for the functions"],
      ['--dry-run', 'print the YAML, and change nothing'],
      YES,
    ],
    example: 'install --store-credentials',
  },
  {
    usage: 'uninstall',
    summary: 'undo every record and mark, and remove the in-cluster part',
    flags: [
      ['--skip-hook-check', 'do not ask AWS whether the hook is gone'],
      ['--dry-run', 'show the change, and make none'],
      YES,
    ],
    example: 'uninstall --yes',
  },
  {
    usage: 'completion <shell>',
    summary: 'print the completion script for bash, zsh or fish',
    flags: [],
    example: 'completion bash > ~/.local/share/bash-completion/completions/drainward',
  },
];

const FOOTER = `
A target is a node name, a Machine name, an instance id or a providerID.
Write node/NAME or machine/NAME where a name could mean either.

Exit status: 0 done or nothing to do, 1 failed, 2 bad input,
3 still blocked at the timeout, 4 refused by a safety rule.`;

/** Only describes the commands, so that `--help` loads nothing else. */
export function buildProgram(run: (call: Call) => Promise<void>): Command {
  const program = new Command('drainward')
    .description('Takes Kubernetes and OpenShift nodes on AWS out of service safely.')
    .version(packageJson.version)
    .option('--kubeconfig <file>', 'the kubeconfig, instead of KUBECONFIG or ~/.kube/config')
    .option('--context <name>', 'the context in it')
    .option('--config <file>', 'the configuration, as YAML or JSON')
    .option('--cluster <name>', 'the clusterName; it also picks from a file of several clusters')
    .option('--json', 'print one JSON report; progress goes to standard error')
    .option('--timeout <duration>', 'stop waiting after this long, such as 20s; it forces nothing')
    .configureHelp({ showGlobalOptions: true })
    .addHelpText('after', `${FOOTER}\n\nExample:\n  drainward plan worker-1`)
    .exitOverride();
  for (const { usage, summary, flags, example } of COMMANDS) {
    const command = program
      .command(usage)
      .description(summary)
      .addHelpText('after', `\nExample:\n  drainward ${example}`);
    for (const [flag, description] of flags) command.option(flag, description);
    command.action(() => run({ command: command.name(), args: command.args, options: command.optsWithGlobals() }));
  }
  return program;
}
