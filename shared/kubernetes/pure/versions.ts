/** Compares two resource versions of one kind of object. */
export function isAfter(version: string, other: string): boolean {
  return version.length === other.length ? version > other : version.length > other.length;
}
