// Runs one built command after another, each as if this process had been started for it. Loading and compiling are
// most of a command's work, and the chunks that its entry imports stay loaded here.
import { createHook } from 'node:async_hooks';
import { Socket } from 'node:net';
import { pathToFileURL } from 'node:url';

const { exit } = process;
const { connect } = Socket.prototype;
const CANCEL = { Timeout: clearTimeout, Immediate: clearImmediate };
/** What may be left of this process's own pipes, and of sockets that are closing. */
const HARMLESS = ['PipeWrap', 'TCPSocketWrap', 'ConnectWrap', 'CloseReq'];

/** Each of these stops something that the command has started. None lets a promise settle, so nothing follows. */
let stops = [];
let isRunning = false;
let runs = 0;

createHook({
  init(_id, type, _trigger, resource) {
    if (type in CANCEL) stops.push(() => CANCEL[type](resource));
  },
}).enable();

Socket.prototype.connect = function (...args) {
  stops.push(() => {
    this.removeAllListeners().on('error', () => {});
    this.destroy();
  });
  return connect.apply(this, args);
};

/** Ends the command, and says whether that is certain. If it is not, only the end of the process will do. */
function endCommand(status) {
  for (const stop of stops) stop();
  [stops, isRunning] = [[], false];
  const hasReadInput = process.stdin.readableFlowing !== null;
  const isIdle = process.getActiveResourcesInfo().every((kind) => HARMLESS.includes(kind));
  if (hasReadInput || !isIdle || process.listenerCount('exit') > 0) return false;
  for (const signal of ['SIGINT', 'SIGTERM']) process.removeAllListeners(signal);
  for (const output of [process.stdout, process.stderr]) output.removeAllListeners('error').write(`\0${status}\0`);
  return true;
}

process.exit = (status) => endCommand(status) || exit(status);
process.on('disconnect', () => exit(1));
process.on('message', (message) => {
  if (message === 'abandon') {
    if (isRunning && !endCommand(null)) process.kill(process.pid, 'SIGKILL');
    return;
  }
  const { bin, args, env } = message;
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  process.argv = [process.execPath, bin, ...args];
  isRunning = true;
  // A new query makes Node run the entry again.
  void import(`${pathToFileURL(bin)}?${++runs}`);
});
