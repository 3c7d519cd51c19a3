import { messageOf } from '../errors.js';
import { unless } from '../kubernetes/answer.js';

const UNKNOWN = {
  services: 'Which Services would lose their last endpoints',
  volumes: "Which nodes can reach a pod's volume",
  limits: 'How many more volumes a node can attach',
  jobs: 'Which Jobs would fail',
  controllers: 'Which pods can be surged',
} as const;

/** A forecast goes on without what it may not read, and says what it could not know. */
export class Unread {
  private readonly denials = new Map<keyof typeof UNKNOWN, string>();

  unlessDenied<T>(reading: Promise<T>, ...topics: (keyof typeof UNKNOWN)[]): Promise<T | undefined> {
    return reading.catch((error: unknown) => {
      for (const topic of topics) this.denials.set(topic, messageOf(error));
      return unless(403)(error);
    });
  }

  denialOf(topic: keyof typeof UNKNOWN): string | undefined {
    return this.denials.get(topic);
  }

  get sentences(): string[] {
    return [...this.denials].map(([topic, message]) => `${UNKNOWN[topic]} is not known: ${message}`).sort();
  }
}
