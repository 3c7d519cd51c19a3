import { stringify } from 'yaml';

export function manifestsAsYaml(all: readonly object[]): string {
  const documents = all.map(
    (manifest) => `---\n${stringify(manifest, { aliasDuplicateObjects: false, lineWidth: 0 })}`,
  );
  return `# Apply with --server-side. If there is a DaemonSet here, it is a patch of the MCO's own: never prune it.\n${documents.join('')}`;
}
