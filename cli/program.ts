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
  readonly allClusters?: boolean;
  readonly out?: string;
  readonly platform?: string;
  readonly kubernetesVersion?: string;
  readonly selector?: string;
  readonly maxUnavailable?: string;
  readonly exec?: string;
  readonly reboot?: boolean;
  readonly replace?: boolean;
  readonly outdated?: boolean;
  readonly delay?: string;
  readonly now?: boolean;
  readonly waitForJobs?: string;
  readonly from?: string;
  readonly until?: string;
  readonly cancel?: boolean;
  readonly waitForReboot?: boolean;
  readonly startOver?: boolean;
  readonly force?: boolean;
  readonly surge?: boolean;
  readonly together?: boolean;
  readonly deadline?: string;
  readonly since?: string;
  readonly reason?: string;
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

const SELECTOR: Flag = ['-l, --selector <selector>', 'Pick the nodes by their labels, instead of naming them.'];
const FORCE: Flag = [
  '--force',
  "Override disruption budgets and opt-outs, and remove pods that have no controller. This goes further than kubectl's --force. Every pod keeps its grace period.",
];
const DEADLINE: Flag = [
  '--deadline <duration>',
  'Be done within this time, such as 10m. A budget is overridden only when waiting longer would miss the deadline.',
];
const SURGE: Flag = [
  '--surge',
  'Where an eviction would take a Deployment down, start the replacement first and wait until it is Ready.',
];
const JOBS: Flag = [
  '--wait-for-jobs <duration>',
  'Leave the pods of Jobs to finish for this long, such as 2h, while the other pods go. A deadline still wins.',
];
const REMOTE: Flag = [
  '--remote',
  'Send the command to the deployed function. This needs --cluster and AWS credentials, but no kubeconfig.',
];
const ALL: Flag = ['--all-clusters', 'Ask every cluster of --config, and print one table with trouble first.'];
const REASON: Flag = ['--reason <text>', 'Say why. status and history show it, with your name.'];
const YES: Flag = ['-y, --yes', 'Do not ask for confirmation.'];

const COMMANDS: readonly { usage: string; summary: string; flags: readonly Flag[]; example: string }[] = [
  {
    usage: 'plan [target...]',
    summary: 'Show what a drain would do, what would hold it up and what would be lost. This changes nothing.',
    flags: [SELECTOR, FORCE, SURGE, JOBS, DEADLINE, REMOTE],
    example: 'plan worker-1 --deadline 10m',
  },
  {
    usage: 'check [target...]',
    summary: 'Say whether every node could be drained now, and what is in the way. This changes nothing.',
    flags: [SELECTOR, SURGE, JOBS, ['--together', 'Judge the nodes as if they all left at once, as for a zone.'], ALL],
    example: 'check -l pool=general',
  },
  {
    usage: 'drain [target...]',
    summary: 'Move the pods off a node in a safe order, and leave the node cordoned.',
    flags: [SELECTOR, FORCE, SURGE, JOBS, DEADLINE, REASON, REMOTE],
    example: 'drain worker-1 i-0123456789abcdef0 --timeout 5m',
  },
  {
    usage: 'roll [target...]',
    summary: 'Drain, reboot or replace nodes a few at a time, and go on only when the last ones are whole again.',
    flags: [
      SELECTOR,
      ['--max-unavailable <count>', 'Take this many nodes at a time, or a share such as 10%. The default is 1.'],
      ['--reboot', 'Reboot each drained node through EC2, and put it back in service when it has booted.'],
      ['--replace', "Have each node's owner launch another first, and retire the node once it is drained."],
      ['--outdated', 'Take only the nodes that their owner would now launch differently.'],
      [
        '--exec <command>',
        'Run this shell command for each drained node, and then put the node back in service. The command gets DRAINWARD_NODE and DRAINWARD_INSTANCE_ID in its environment.',
      ],
      ['--wait-for-reboot', 'After the command, wait until the node has rebooted.'],
      ['--delay <duration>', 'Wait this long after each node, before the next begins.'],
      ['--now', 'Begin each node without waiting for a window, or for the end of a freeze.'],
      ['--dry-run', 'Show the order, the method and what would block. This changes nothing.'],
      ['--cancel', 'End the unfinished roll of these nodes, and take its marks back.'],
      ['--start-over', 'Start from the first node, even if the same roll was interrupted earlier.'],
      FORCE,
      SURGE,
      JOBS,
      REASON,
      REMOTE,
    ],
    example: 'roll -l pool=general --reboot --max-unavailable 2',
  },
  {
    usage: 'finish <target>',
    summary: 'Finish the deletion of a Machine that is stuck. This never starts a deletion.',
    flags: [
      FORCE,
      ['--take-over', 'Once the node is drained, terminate its instance without waiting for the machine controller.'],
      ['--dry-run', 'Show each step, when it would come and what it would cost. This changes nothing.'],
      REMOTE,
    ],
    example: 'finish machine/prod-x7k2p-worker-a --take-over',
  },
  {
    usage: 'fence <target>',
    summary: 'Stop the instance of a node that sends no heartbeats, so that its pods and volumes can move.',
    flags: [REASON, REMOTE],
    example: 'fence worker-1',
  },
  {
    usage: 'undo [target...]',
    summary: 'Stop the work on a node, and put the node back in service.',
    flags: [SELECTOR, REMOTE],
    example: 'undo worker-1',
  },
  {
    usage: 'pause [target...]',
    summary: 'Stop drainward from changing anything, in the whole cluster or on the nodes that you name.',
    flags: [SELECTOR, REASON, REMOTE],
    example: 'pause',
  },
  {
    usage: 'resume [target...]',
    summary: 'Let drainward work again after a pause.',
    flags: [SELECTOR, REMOTE],
    example: 'resume worker-1',
  },
  {
    usage: 'freeze',
    summary:
      'Hold voluntary drains, repairs and the next node of each roll for a time. What must happen still happens.',
    flags: [
      ['--until <time>', 'End the freeze at this time, given with its zone, or after this duration.'],
      ['--from <time>', 'Begin the freeze then, instead of now.'],
      REASON,
      REMOTE,
    ],
    example: "freeze --until 2027-01-04T08:00+01:00 --reason 'the holidays'",
  },
  {
    usage: 'thaw',
    summary: 'End the freezes that are in force. If none is, remove the next one.',
    flags: [REMOTE],
    example: 'thaw',
  },
  {
    usage: 'handle <file>',
    summary: 'Act on an EventBridge event from a file, as the deployed functions would. Give - to read standard input.',
    flags: [],
    example: 'handle event.json',
  },
  {
    usage: 'sweep',
    summary:
      'Do once what the deployed sweep does every minute: protect DaemonSet pods, and take up stuck or unfinished work.',
    flags: [],
    example: 'sweep --timeout 2m',
  },
  {
    usage: 'status [target...]',
    summary: 'Show the work that is under way, what it waits for, and the Machines that are being deleted.',
    flags: [SELECTOR, ALL, REMOTE],
    example: 'status --json',
  },
  {
    usage: 'history [target]',
    summary: 'Show what drainward did in the past and what it cost, even for nodes that are gone.',
    flags: [['--since <duration>', 'Look back only this far, such as 12h or 7d.'], ALL, REMOTE],
    example: 'history --since 12h',
  },
  {
    usage: 'doctor',
    summary: 'Check the setup in the cluster and in AWS, and say how to fix each problem.',
    flags: [ALL, REMOTE],
    example: 'doctor --cluster prod-x7k2p',
  },
  {
    usage: 'install',
    summary:
      'Create the service account and the rights that the deployed functions need. On OpenShift, this also restarts the machine config daemon once.',
    flags: [
      ['--store-credentials', "Store the service account's token in Secrets Manager, where the functions read it."],
      ['--dry-run', 'Print the objects as YAML, and change nothing.'],
      YES,
    ],
    example: 'install --store-credentials',
  },
  {
    usage: 'uninstall',
    summary: 'Put every node back as it was, and remove what install created.',
    flags: [
      ['--skip-hook-check', 'Do not ask AWS whether the lifecycle hook has been removed.'],
      ['--dry-run', 'Show what would be removed, and change nothing.'],
      YES,
    ],
    example: 'uninstall --yes',
  },
  {
    usage: 'export',
    summary:
      'Write a CloudFormation template, a Terraform module and the manifests for each cluster of --config. This needs no cluster and no AWS.',
    flags: [
      ['--out <folder>', 'Write them in this folder.'],
      [
        '--platform <name>',
        'Write the manifests for openshift, eks or kubernetes. The default is openshift, unless the entry has eks.',
      ],
      ['--kubernetes-version <release>', 'Write the manifests for this release, such as 1.29, instead of the newest.'],
    ],
    example: 'export --config clusters.yaml --out exported',
  },
  {
    usage: 'completion <shell>',
    summary: 'Print the completion script for bash, zsh or fish.',
    flags: [],
    example: 'completion bash > ~/.local/share/bash-completion/completions/drainward',
  },
];

const FOOTER = `
A target is a node name, a Machine name, an instance id or a providerID.
Write node/NAME or machine/NAME where a name could mean either.

Exit status:
  0  The work is done, or there was nothing to do.
  1  The work failed, or somebody else cancelled it.
  2  The input was bad, and nothing was changed.
  3  The work was still blocked at the timeout, or check or finish --dry-run found a blocker.
  4  A safety rule, a pause or report mode refused the work.`;

/** Describes the commands without importing their code, so that `--help` starts quickly. */
export function buildProgram(run: (call: Call) => Promise<void>): Command {
  const program = new Command('drainward')
    .description('Takes Kubernetes and OpenShift nodes on AWS out of service safely.')
    .version(packageJson.version, '-V, --version', 'Print the version.')
    .helpOption('-h, --help', 'Print this help.')
    .helpCommand('help [command]', 'Print the help of a command.')
    .option('--kubeconfig <file>', 'Use this kubeconfig, instead of KUBECONFIG or ~/.kube/config.')
    .option('--context <name>', 'Use this context of the kubeconfig.')
    .option('--config <file>', 'Read the configuration from this YAML or JSON file.')
    .option('--cluster <name>', 'Set clusterName. If the configuration lists several clusters, this picks one.')
    .option('--json', 'Print one JSON report, and send progress to standard error.')
    .option('--timeout <duration>', 'Stop waiting after this long, such as 20s. Nothing is forced when the time is up.')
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
