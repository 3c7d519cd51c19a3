import type { AutoScalingGroup, Instance, LaunchTemplateSpecification } from '@aws-sdk/client-auto-scaling';
import type { TemplateVersions } from '../aws/ec2.js';

function isAlias(version: string): version is keyof TemplateVersions {
  return version === '$Latest' || version === '$Default';
}

/** The ids of the group's templates whose version has to be looked up. */
export function templatesOf({ LaunchTemplate, MixedInstancesPolicy }: AutoScalingGroup): string[] {
  const { LaunchTemplateSpecification: shared, Overrides = [] } = MixedInstancesPolicy?.LaunchTemplate ?? {};
  return [LaunchTemplate, shared, ...Overrides.map((each) => each.LaunchTemplateSpecification)].flatMap((template) =>
    template?.LaunchTemplateId && isAlias(template.Version ?? '$Default') ? [template.LaunchTemplateId] : [],
  );
}

/** Whether the group would now launch this instance differently, or why that is not known. */
export function outdatedIn(
  { LaunchConfigurationName, LaunchTemplate, MixedInstancesPolicy }: AutoScalingGroup,
  instance: Instance,
  versions: ReadonlyMap<string, TemplateVersions>,
): boolean | string {
  const had = instance.LaunchTemplate;
  if (LaunchConfigurationName) return instance.LaunchConfigurationName !== LaunchConfigurationName;
  // Auto Scaling forgets a launch configuration that has been deleted, and an attached instance never had one.
  if (!had) return true;
  if (isAlias(had.Version ?? '$Default')) return 'Auto Scaling does not say which version launched it';

  const differsFrom = (template: LaunchTemplateSpecification | undefined): boolean | string => {
    const { LaunchTemplateId: id = '', Version: version = '$Default' } = template ?? {};
    if (id !== had.LaunchTemplateId) return true;
    const wanted = isAlias(version) ? versions.get(id)?.[version] : version;
    return wanted === undefined ? `EC2 does not list the launch template ${id}` : wanted !== had.Version;
  };
  const { LaunchTemplateSpecification: shared = LaunchTemplate, Overrides = [] } =
    MixedInstancesPolicy?.LaunchTemplate ?? {};
  if (Overrides.length === 0) return differsFrom(shared);
  // An override that gives requirements instead of a type may have launched any type.
  const answers = Overrides.filter(({ InstanceType = instance.InstanceType }) => InstanceType === instance.InstanceType)
    .filter(({ ImageId = instance.ImageId }) => !instance.ImageId || ImageId === instance.ImageId)
    .map(({ LaunchTemplateSpecification: own = shared }) => differsFrom(own));
  return answers.includes(false) ? false : (answers.find((answer) => answer !== true) ?? true);
}
