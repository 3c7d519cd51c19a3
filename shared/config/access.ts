import * as z from 'zod';

/** Without these two fields, the functions ask EKS for them. With them, they ask only after a TLS failure. */
const eksSchema = z
  .strictObject({
    endpoint: z.url({ protocol: /^https$/, error: 'must be an https URL' }).optional(),
    /** Base64, as `aws eks describe-cluster` gives it. A CA certificate is public. */
    certificateAuthority: z.base64({ error: 'must be base64' }).min(1).optional(),
  })
  .refine(
    ({ endpoint, certificateAuthority }) => !endpoint === !certificateAuthority,
    'must have both endpoint and certificateAuthority, or neither',
  );

export const accessSchema = z.strictObject({ secretName: z.string().min(1).optional(), eks: eksSchema.optional() });

/** How the functions reach the cluster. It holds no credential, so it can stand in a template. */
export type Access = z.output<typeof accessSchema>;
