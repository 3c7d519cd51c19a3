import { describe, expect, it } from 'vitest';
import { parseFlags } from '../../cli/safe-drain/flags.js';
import { printer } from '../../cli/safe-drain/printer.js';
import { meaningOf } from '../../shared/kubernetes/evict.js';
import { preview } from '../../shared/preview/pure/preview.js';
import { DrainTracker } from '../../shared/reconcile/drain-tracker.js';
import { Patience } from '../../shared/safe-drain/patience.js';
import { aBudget, aCause, aPod, aSnapshot, NOW, seconds } from '../support/builders.js';

const decide = (snapshot) => preview(snapshot).decision;
const requestOf = (flags) => parseFlags(['a', ...flags.split(' ').filter(Boolean)]).request;
const reply = (status, message, more = {}, headers = {}) =>
  meaningOf(
    { status, text: JSON.stringify({ message }), headers },
    { now: NOW, graceSeconds: 30, budgetVersions: '', ...more },
  );
const stopping = (graceSeconds, endsIn = graceSeconds) => ({ deletion: { graceSeconds, endsAt: seconds(endsIn) } });

const DENIED = 'admission webhook "a.b.c" denied the request: no';
const SPENT = "Cannot evict pod as it would violate the pod's disruption budget.";
const SILENT = { node: { isReady: false } };
const NEVER = Number.POSITIVE_INFINITY;

function sceneOf(flags, { others = [], ...scene }) {
  return aSnapshot({ causes: [...others, aCause('manual', { kubectl: requestOf(flags).terms })], ...scene });
}

/** The seconds that the plugin would still wait after the last of these scenes, and what it would then say. */
function after(flags, ...scenes) {
  const request = requestOf(flags);
  const patience = new Patience(request, request.timeout === 1 ? 0 : NEVER);
  const left = scenes.map((scene) => sceneOf(flags, scene)).map((it) => patience.timeLeft(it, decide(it)));
  return { left: left.at(-1) / 1000, errors: patience.gaveUpOn.map(({ error }) => error) };
}

const refused = (answer, more = {}) => ({ pods: [aPod('p')], attempts: [['uid-p', answer]], ...more });

describe('kubectl safe-drain', () => {
  it.each([
    [403, DENIED, 30],
    [500, DENIED, 30],
    [422, "ValidatingAdmissionPolicy 'x' with binding 'x' denied request: no", 30],
    [500, 'failed calling webhook "a.b.c": EOF', 30],
    [403, 'pdb disruptions allowed is negative', 30],
    [504, 'no answer', 30],
    [500, 'This pod has more than one PodDisruptionBudget', 0],
    [429, DENIED, NEVER],
    [429, SPENT, NEVER],
    [429, 'Too many requests', NEVER],
  ])('gives %i "%s" %d s', (status, message, left) => {
    expect(after('', refused(reply(status, message))).left).toBe(left);
  });

  it('gives up after 30 s of refusals that kubectl would fail on, unless it has a timeout', () => {
    const [first, later] = [0, 30].map((at) => refused(reply(403, DENIED), { now: seconds(at) }));
    expect(after('', first, later)).toEqual({
      left: 0,
      errors: [`error when evicting pods/"p" -n "shop": ${DENIED}`],
    });
    expect(after('--timeout=1h', first, later)).toEqual({ left: NEVER, errors: [] });
    expect(after('', first, refused(reply(429, SPENT)), later).left).toBe(30);
    expect(after('--disable-eviction', refused(reply(429, DENIED, { wasDeletion: true }))).left).toBe(30);
  });

  it.each([
    ['is stopping', stopping(30), []],
    ['has just been asked', {}, [['uid-q', { kind: 'sending', at: NOW }]]],
    ['waits for its budget', {}, [['uid-q', reply(429, SPENT)]]],
  ])('does not give up while another pod %s', (_, changes, attempts) => {
    const scene = { pods: [aPod('p'), aPod('q', changes)], attempts: [['uid-p', reply(403, DENIED)], ...attempts] };
    expect(after('', scene, { ...scene, now: seconds(31) }).left).toBe(NEVER);
  });

  it.each([
    ['--grace-period=0', SILENT, stopping(1), 0],
    ['--grace-period=0 --timeout=1h', SILENT, stopping(1), 0],
    ['--grace-period=0', { ...SILENT, budgets: [aBudget('p')] }, {}, 0],
    ['', SILENT, { ...stopping(1), graceSeconds: 0 }, 0],
    ['--grace-period=0', {}, stopping(1, -61), 0],
    ['--grace-period=0', {}, stopping(1), NEVER],
    ['--grace-period=0 --skip-wait-for-delete-timeout=1', SILENT, stopping(1), NEVER],
    ['--grace-period=1', SILENT, { ...stopping(1), graceSeconds: 0 }, NEVER],
    ['', SILENT, stopping(30, -61), NEVER],
  ])('waits for a kubelet only where kubectl would: "%s" %j %j', (flags, scene, pod, left) => {
    expect(after(flags, { ...scene, pods: [aPod('p', pod)] }).left).toBe(left);
  });

  it("gives up on waiting behind another request's pod, but only while that is blocked", () => {
    const behind = (changes) => ({
      others: [aCause('manual')],
      pods: [aPod('mine', { annotations: { 'drainward/order': 'last' } }), aPod('theirs', changes)],
    });
    expect(after('--pod-selector=app=mine', behind({ owner: undefined })).left).toBe(30);
    expect(after('--pod-selector=app=mine', behind(stopping(600))).left).toBe(NEVER);
  });

  it('lets only the wait for a late pod outlast the timeout', () => {
    const justCordoned = { now: seconds(-9) };
    expect(after('--timeout=1ms', justCordoned).left).toBe(1);
    expect(after('--timeout=1ms', { ...justCordoned, pods: [aPod('p', stopping(30))] }).left).toBe(0);
  });

  const SKIPS = '--grace-period=1 --skip-wait-for-delete-timeout=1';

  it.each([
    [SKIPS, stopping(600), undefined, ['evict 1']],
    [`${SKIPS} --disable-eviction`, stopping(600), undefined, ['delete 1']],
    [SKIPS, stopping(600), reply(403, DENIED, { now: seconds(-9) }), ['evict 1']],
    [SKIPS, stopping(600), reply(403, DENIED), []],
    [SKIPS, stopping(600), reply(201, '', { graceSeconds: 1, now: seconds(-9) }), []],
    [SKIPS, stopping(600), { kind: 'sending', at: NOW }, []],
    [SKIPS, stopping(1), undefined, []],
    ['--grace-period=1', stopping(600), undefined, []],
    [`${SKIPS} --pod-selector=app=other`, stopping(600), undefined, []],
  ])('sends its grace to a stopping pod only to skip it sooner: "%s" %j %j', (flags, pod, attempt, sent) => {
    const { actions } = decide(sceneOf(flags, { pods: [aPod('p', pod)], attempts: [['uid-p', attempt]] }));
    expect(actions.flatMap((action) => (action.pod ? `${action.kind} ${action.graceSeconds}` : []))).toEqual(sent);
  });

  it('does not take a pod that it skips for gone', () => {
    const tracker = new DrainTracker();
    const gone = (at, names) => {
      const snapshot = sceneOf(SKIPS, { now: seconds(at), pods: names.map((name) => aPod(name, stopping(1))) });
      return tracker.follow(snapshot, decide(snapshot).pods, []).map(({ object }) => object);
    };
    expect([gone(0, ['stuck', 'quick']), gone(3, ['stuck'])]).toEqual([[], ['pod/shop/quick']]);
  });

  it('asks again within 5 s however long it has been refused, unless the server says otherwise', () => {
    const asked = { longestPause: printer(requestOf('')).longestPause, refusedSince: seconds(-600) };
    expect(reply(429, SPENT, asked).retryAt).toBe(seconds(5));
    expect(reply(429, SPENT, asked, { 'retry-after': '10' }).retryAt).toBe(seconds(10));
  });

  it("reads _ as - in a flag's name, and not in its value", () => {
    expect(requestOf('--pod_selector=a_b=c_d --skip-wait_for_delete-timeout 3').terms).toEqual(
      requestOf('--pod-selector a_b=c_d --skip-wait-for-delete-timeout=3').terms,
    );
  });
});
