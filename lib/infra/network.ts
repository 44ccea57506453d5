import { Annotations } from 'aws-cdk-lib';
import { SecurityGroup } from 'aws-cdk-lib/aws-ec2';
import type { Construct } from 'constructs';
import type { SharedFunctionProps } from './props.js';

/**
 * Gives the functions in a VPC one security group, and so the same network interfaces. With a group of its own, a
 * function that is seldom called would lose its interface, and fail until Lambda had made another.
 */
export function withSharedNetwork(scope: Construct, props: SharedFunctionProps = {}): SharedFunctionProps {
  const { vpc, vpcSubnets } = props;
  if (!vpc) return props;
  // Not an error, because a subnet that the CDK calls isolated may have a route through a transit gateway.
  if (vpc.selectSubnets(vpcSubnets).subnets.some((subnet) => vpc.isolatedSubnets.includes(subnet))) {
    Annotations.of(scope).addWarningV2(
      'idempotent-payments:isolatedSubnets',
      "The functions are in isolated subnets. They need a route to the internet, for Stripe and for the deploy's own check.",
    );
  }
  if (props.securityGroups?.length) return props;
  const { allowAllOutbound, allowAllIpv6Outbound, ...others } = props;
  const group = new SecurityGroup(scope, 'SecurityGroup', { vpc, allowAllOutbound, allowAllIpv6Outbound });
  return { ...others, securityGroups: [group] };
}
