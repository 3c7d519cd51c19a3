/** Carries out what a page asks for. CONTRIBUTING.md describes how a page marks commands, cues and files. */
export interface Actor {
  /** Gives the lines that the page should show under the command. */
  command(line: string): Promise<string>;
  cue(name: string): Promise<string | undefined>;
  file(name: string, text: string): void;
}

const PARTS =
  /^```console\n(?<session>.*?)^```$|^<!-- file: (?<file>\S+) -->\n```\w+\n(?<text>.*?)^```$|^<!-- sandbox: (?<cue>\S+) -->$(?<message>\n```text\n.*?^```$)?/gms;
const COMMAND = /^\$ ((?:.*\\\n)*.*)$/gm;
const MESSAGE_WIDTH = 110;

/** A message is one long line, which a page must wrap to be read. */
function wrapped(message: string): string {
  return message.replace(new RegExp(`(.{1,${MESSAGE_WIDTH}})(?: |$)`, 'g'), '$1\n');
}

/** Does what the page says from top to bottom, and gives the page with the output that came of it. */
export async function play(page: string, actor: Actor): Promise<string> {
  let played = '';
  let end = 0;
  for (const { 0: part, index, groups = {} } of page.matchAll(PARTS)) {
    const { session, file, text = '', cue, message } = groups;
    played += page.slice(end, index);
    end = index + part.length;
    if (session !== undefined) {
      played += '```console\n';
      for (const [line, command = ''] of session.matchAll(COMMAND))
        played += `${line}\n${await actor.command(command)}`;
      played += '```';
    } else if (cue) {
      const sent = await actor.cue(cue);
      played += message ? `<!-- sandbox: ${cue} -->\n\`\`\`text\n${wrapped(sent ?? '')}\`\`\`` : part;
    } else if (file) {
      actor.file(file, text);
      played += part;
    }
  }
  return played + page.slice(end);
}
