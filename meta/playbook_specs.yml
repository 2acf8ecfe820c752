---
# The playbooks' own variables, in the form of a role's argument specs.
argument_specs:
  site:
    short_description: Install everything and fill the pools
    description:
      - Checks each node, then runs the roles runtime, host, agent, pool, tuning and cni, whose variables it takes.
    options:
      vpcnet_hosts:
        description: The hosts of every playbook, as a pattern. Give it with C(-e). No match is an error.
        type: raw
        default: vpcnet
      vpcnet_serial:
        description: The size of a batch in every playbook, as Ansible's C(serial) takes it. Give it with C(-e).
        type: raw
        default: 100%
      vpcnet_verify:
        description: Whether to probe each batch, and stop the rollout when any of its nodes fails.
        type: bool
        default: false
  verify:
    short_description: Prove that a new container gets traffic
    description:
      - Gives a throwaway network namespace an address through the installed plugins, sends traffic, and takes it away.
    options:
      vpcnet_verify_targets:
        description: More that must answer the probe, each an address to ping, or one with a port to connect to, as in
          C(10.0.1.5:443) or C([2001:db8::5]:443).
        type: list
        elements: str
      vpcnet_verify_timeout:
        description: Seconds that each answer may take.
        type: int
        default: 10
  selftest:
    short_description: Try on one node all that the pool needs of EC2
    description:
      - On the play's first node, installed or not, it makes the pool's EC2 calls with the node's own credentials, sends
        traffic through the primary ENI and a new one, and puts everything back.
      - It reads the variables of the role pool, C(vpcnet_agent_environment), and those that say where wheels come from.
    options:
      vpcnet_selftest_report:
        description: The controller's file for the report. A relative path starts at the working directory.
        type: path
        default: vpcnet-selftest.json
      vpcnet_selftest_timeout:
        description: Seconds that EC2, the metadata service or the network may take to show each change.
        type: int
        default: 120
  remove:
    short_description: Give everything back and uninstall
    description:
      - Returns every address and pool ENI, takes away what was installed, and restores the host's settings.
    options:
      vpcnet_force:
        description: Whether to go on while addresses are leased. Their containers lose their network.
        type: bool
        default: false
  takeover:
    short_description: Take nodes over from aws-node, with no pod restarted
    description:
      - Adopts the pods, ENIs and addresses that aws-node has left, installs as C(site) does, and takes its variables.
      - Prints the variables that match aws-node's settings, and refuses a difference that the inventory does not state.
      - Each batch ends with the probe of C(verify). Unless C(vpcnet_serial) is given, the first batch is one node and
        the others are a quarter of the fleet.
  handback:
    short_description: Hand nodes that were taken over back to aws-node, with no pod restarted
    description:
      - Leaves what aws-node needs to adopt every pod, and uninstalls. It goes in the same batches as C(takeover), and
        stops at the first node that fails.
  image:
    short_description: Install everything with no call to EC2, for an AMI
    description:
      - Takes the variables of C(site). An instance that boots from the image fills its own pool.
  fetch_wheels:
    short_description: Fill a folder with the nodes' libraries, for a controller that reaches no index
    description:
      - Runs on a machine that has pip and reaches PyPI or C(vpcnet_wheel_index_url). It needs no node and no inventory.
      - C(vpcnet_wheel_dir) must be given. Each wheel is checked against its pinned SHA-256, and other files are left alone.
    options:
      vpcnet_wheel_pythons:
        description: The nodes' versions of Python, such as C("3.9"). Unless given, all that are supported.
        type: list
        elements: str
      vpcnet_wheel_cpus:
        description: The nodes' CPUs, C(x86_64) or C(aarch64), which may also be called C(arm64). Unless given, both.
        type: list
        elements: str
  drain:
    short_description: Give back every address that no container uses
    description:
      - Containers keep running. The node stays drained through later runs of C(site).
  undrain:
    short_description: Fill drained pools again
    description:
      - The node takes up the settings that it has stored.
  sweep:
    short_description: List, and on request delete, the ENIs that a fleet leaked
    description:
      - Runs M(vpcnet.cni.eni_sweep) on the controller, in one account and region. It needs no node and no inventory.
      - C(vpcnet_fleet) must be given. It also takes C(vpcnet_region) and the other AWS variables of the role pool.
    options:
      vpcnet_sweep_delete:
        description: Whether to delete the leaked ENIs rather than only list them.
        type: bool
        default: false
      vpcnet_sweep_min_age:
        description: Seconds since its creation before an ENI counts as leaked.
        type: int
        default: 600
      vpcnet_sweep_vpc_id:
        description: Sweep only this VPC.
        type: str
  audit:
    short_description: Find where nodes differ from the inventory, change nothing, and write reports
    description:
      - Takes the variables of C(site) and of the role audit. A node that cannot be reached is reported, and the run goes on.
  audit_merge:
    short_description: Merge the reports of an audit that ran in slices
    description:
      - Runs on the controller alone, and takes C(vpcnet_audit_dir) and C(vpcnet_audit_fail_on) as C(audit) does.
    options:
      vpcnet_audit_slices:
        description:
          - Reports, or folders that are searched for C(audit.json). Unless given, the slices are those that earlier jobs
            of the workflow published.
        type: list
        elements: path
      vpcnet_audit_slice_count:
        description: The number of slices. Any other is an error.
        type: int
