import * as z from 'zod';
import { duration, type Moment, moment } from '../config/duration.js';
import { BadInput } from '../errors.js';
import { validate } from '../input/validate.js';
import { LONGEST_REASON } from '../model/asker.js';
import { quoted } from '../printable.js';
import { type Choice, checkChoice } from '../targets/choice.js';

const MOST_TARGETS = 1000;
const target = z.string().min(1, 'must not be empty').max(1024);

const requestSchema = z.strictObject({
  action: z.enum([
    'plan',
    'drain',
    'roll',
    'finish',
    'fence',
    'undo',
    'pause',
    'resume',
    'freeze',
    'thaw',
    'status',
    'history',
    'doctor',
  ]),
  target: target.optional(),
  targets: z.array(target).max(MOST_TARGETS).optional(),
  selector: z.string().optional(),
  force: z.boolean().optional(),
  surge: z.boolean().optional(),
  takeOver: z.boolean().optional(),
  dryRun: z.boolean().optional(),
  reboot: z.boolean().optional(),
  replace: z.boolean().optional(),
  outdated: z.boolean().optional(),
  maxUnavailable: z.union([z.string(), z.number().transform(String)]).optional(),
  delay: duration().optional(),
  now: z.boolean().optional(),
  waitForJobs: duration().optional(),
  from: moment().optional(),
  until: moment().optional(),
  startOver: z.boolean().optional(),
  cancel: z.boolean().optional(),
  deadline: duration().optional(),
  since: duration().optional(),
  reason: z
    .string()
    .trim()
    .min(1, 'must not be empty')
    .max(LONGEST_REASON, `must be at most ${LONGEST_REASON} characters`)
    .optional(),
  by: z.string().max(LONGEST_REASON).optional(),
});

export type RequestPayload = z.input<typeof requestSchema>;
type Command = RequestPayload['action'];

/** A person's request, from the command line or from an invoke. `deadline` counts from now. */
export interface Request extends Choice {
  readonly action: Command;
  readonly force?: boolean;
  readonly surge?: boolean;
  readonly takeOver?: boolean;
  readonly dryRun?: boolean;
  readonly reboot?: boolean;
  readonly replace?: boolean;
  readonly outdated?: boolean;
  readonly maxUnavailable?: string;
  readonly delay?: number;
  readonly now?: boolean;
  readonly waitForJobs?: number;
  readonly from?: Moment;
  readonly until?: Moment;
  readonly startOver?: boolean;
  readonly cancel?: boolean;
  readonly deadline?: number;
  readonly since?: number;
  readonly reason?: string;
  readonly by?: string;
}

const ROLL_TERMS = [
  'force',
  'surge',
  'reboot',
  'replace',
  'outdated',
  'maxUnavailable',
  'delay',
  'now',
  'waitForJobs',
  'startOver',
  'dryRun',
  'reason',
  'by',
] as const;

const RULES: Record<Command, { least: number; most: number; options: readonly string[] }> = {
  plan: { least: 1, most: MOST_TARGETS, options: ['selector', 'force', 'surge', 'waitForJobs', 'deadline'] },
  drain: {
    least: 1,
    most: MOST_TARGETS,
    options: ['selector', 'force', 'surge', 'waitForJobs', 'deadline', 'reason', 'by'],
  },
  roll: { least: 1, most: MOST_TARGETS, options: ['selector', 'cancel', ...ROLL_TERMS] },
  fence: { least: 1, most: 1, options: ['reason', 'by'] },
  finish: { least: 1, most: 1, options: ['force', 'takeOver', 'dryRun'] },
  undo: { least: 1, most: MOST_TARGETS, options: ['selector'] },
  pause: { least: 0, most: MOST_TARGETS, options: ['selector', 'reason', 'by'] },
  resume: { least: 0, most: MOST_TARGETS, options: ['selector'] },
  freeze: { least: 0, most: 0, options: ['from', 'until', 'reason', 'by'] },
  thaw: { least: 0, most: 0, options: [] },
  status: { least: 0, most: MOST_TARGETS, options: ['selector'] },
  history: { least: 0, most: 1, options: ['since'] },
  doctor: { least: 0, most: 0, options: [] },
};

export function isRequest(payload: unknown): boolean {
  return typeof payload === 'object' && payload !== null && 'action' in payload && !('detail-type' in payload);
}

export function parseRequest(payload: unknown): Request {
  const { action, target: one, targets: many = [], ...options } = validate(requestSchema, payload, 'the request');
  const targets = one === undefined ? many : [one, ...many];
  const { least, most, options: allowed } = RULES[action];
  if (allowed.includes('selector')) checkChoice(action, { ...options, targets }, { isNeeded: least > 0 });
  else if (targets.length < least) throw new BadInput(`${action} needs a target.`);
  if (targets.length > most) throw new BadInput(`${action} takes ${most === 0 ? 'no target' : `at most ${most}`}.`);
  const [stray] = Object.entries(options).filter(([key, value]) => value !== undefined && !allowed.includes(key));
  if (stray) throw new BadInput(`${action} does not take ${stray[0]}.`);
  const lacking = action === 'freeze' && (['until', 'reason'] as const).find((key) => !options[key]);
  if (lacking) throw new BadInput(`freeze needs --${lacking}.`);
  checkRoll(options);
  return { action, targets, ...options };
}

function checkRoll(options: Partial<Request>): void {
  const { maxUnavailable = '1', cancel } = options;
  if (!/^([1-9]\d{0,5}|([1-9]\d?|100)%)$/.test(maxUnavailable))
    throw new BadInput(
      `--max-unavailable must be a count such as 2, or a share such as 10% (it is ${quoted(maxUnavailable)}).`,
    );
  if (options.reboot && options.replace) throw new BadInput('--reboot and --replace cannot go together.');
  const stray = cancel && ROLL_TERMS.find((key) => options[key] !== undefined);
  if (stray)
    throw new BadInput(
      `--cancel takes only the roll's nodes, and not --${stray.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}.`,
    );
}
