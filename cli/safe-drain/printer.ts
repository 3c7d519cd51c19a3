import type { Ports } from '../../shared/observe/ports.js';
import { printable } from '../../shared/printable.js';
import { evictionError, RETRY_DELAY } from '../../shared/safe-drain/pure/lines.js';
import { dryRunSuffix, isLastReply, type SafeDrain, type SafeDrainRequest } from '../../shared/safe-drain/request.js';

export function printLine(stream: NodeJS.WritableStream): (line: string) => void {
  return (line) => void stream.write(`${printable(line)}\n`);
}

/** Turns a drain's progress into kubectl's lines. What kubectl has no line for goes to standard error. */
export function printer(
  request: SafeDrainRequest,
): Pick<SafeDrain, 'out' | 'err'> & Pick<Ports, 'report' | 'replied' | 'longestPause'> {
  const [out, err] = [printLine(process.stdout), printLine(process.stderr)];
  return {
    out,
    err,
    longestPause: RETRY_DELAY,
    report({ kind, text, object = '' }) {
      if (kind === 'gone') out(`pod/${object.split('/')[2]} ${request.terms.deletes ? 'deleted' : 'evicted'}`);
      else if (['blocked', 'note', 'warning', 'surged', 'put-back'].includes(kind)) err(text);
    },
    replied({ kind, pod }, reply) {
      if (kind === 'evict') out(`evicting pod ${pod.key}${dryRunSuffix(request)}`);
      if ((reply.kind === 'budget' || reply.kind === 'refused') && !isLastReply(request, reply))
        err(evictionError(pod, reply.said, Math.max(RETRY_DELAY, reply.retryAt - reply.at)));
    },
  };
}
