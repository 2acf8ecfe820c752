---
minor_changes:
  - >-
    The playbook ``selftest`` tries on one node every EC2 call and path that the pool uses, names a permission that is
    missing, and puts everything back.
  - A CloudFormation template makes the nodes' role, instance profile and launch template.
  - ansible-core 2.16 is enough.
  - The command ``vpcnet`` is also in ``/usr/bin``, where sudo finds it on every system.
bugfixes:
  - >-
    amazon-ec2-net-utils and cloud-init go on setting up your own ENIs and secondary addresses, and see nothing of the
    pool. ``site`` lifts the masks that release 0.1.0 put on amazon-ec2-net-utils, under which a node with an ENI of your
    own had two equal default routes after a reboot.
  - The address and routes that cloud-init leaves on a pool ENI at boot are taken off.
  - A busy agent no longer misses a new ENI's link, which made a container wait ten seconds for another ENI.
  - The audit, the doctor and ``site`` report a pool address that the host has put on one of its own links.
